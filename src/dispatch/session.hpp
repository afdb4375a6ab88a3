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
  Session(Context& context, DeviceState& state, void* stream)
      : host_scratch_(context.host_scratch) {
    const Threads threads = context.threads(state.device.cpu);
    launch = {.struct_size = sizeof(Launch),
              .device = state.device.id,
              .arch = state.device.arch.c_str(),
              .parallel_for = threads.parallel_for,
              .parallel_for_user = threads.user,
              .threads = threads.count};
    if (state.device.gpu) enter_gpu(context, state, stream);
  }

  Launch launch;

  /// Null for the CPU.
  [[nodiscard]] const Hip* hip() const { return hip_; }
  [[nodiscard]] bool capturing() const { return (launch.flags & ROCD_LAUNCH_CAPTURING) != 0; }

  /// Refuses host memory passed as a GPU tensor, where HIP can tell.
  void check_pointers(const Call& call) const {
    if (hip_ != nullptr) check_gpu_pointers(call);
  }

  /// Points `launch` at the library's scratch.
  void use_scratch(uint64_t bytes) {
    launch.workspace = bytes > 0 ? reserve_scratch(bytes) : nullptr;
    launch.workspace_bytes = bytes;
  }

 private:
  void enter_gpu(Context& context, DeviceState& state, void* stream);
  void check_gpu_pointers(const Call& call) const;
  void* reserve_scratch(uint64_t bytes);

  HostScratch::Lease host_scratch_;
  const Hip* hip_ = nullptr;
  ReachablePages* reachable_ = nullptr;
  StreamScratch* stream_scratch_ = nullptr;
  std::optional<CurrentDevice> current_device_;
  std::unique_lock<std::mutex> stream_lock_;
};

}  // namespace rocd::impl
