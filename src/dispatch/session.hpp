#pragma once

#include <mutex>
#include <optional>

#include "dispatch/context.hpp"
#include "ops/call.hpp"

namespace rocd::impl {

/// The use of one device and stream for the length of one call: the device is current, and no other
/// call is enqueuing on the stream.
class Session {
 public:
  Session(Context& context, DeviceState& state, void* stream);

  Launch launch;

  /// Null for the CPU.
  [[nodiscard]] const Hip* hip() const { return hip_; }
  [[nodiscard]] bool capturing() const { return (launch.flags & ROCD_LAUNCH_CAPTURING) != 0; }

  /// Refuses host memory passed as a GPU tensor, where HIP can tell.
  void check_pointers(const Call& call) const;

  /// Points `launch` at the library's scratch.
  void use_scratch(uint64_t bytes);

 private:
  void enter_gpu(Context& context, DeviceState& state);

  HostScratch::Lease host_scratch_;
  const Hip* hip_ = nullptr;
  StreamScratch* stream_scratch_ = nullptr;
  std::optional<CurrentDevice> current_device_;
  std::unique_lock<std::mutex> stream_lock_;
};

}  // namespace rocd::impl
