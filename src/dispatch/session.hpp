#pragma once

#include <mutex>

#include "dispatch/context.hpp"
#include "ops/call.hpp"
#include "support/uncancellable.hpp"

namespace rocd::impl {

/// All but what a GPU adds.
inline Launch plain_launch(const Context& context, const DeviceState& state) {
  const Threads threads = context.threads(state.device.cpu);
  return {.struct_size = sizeof(Launch),
          .device = state.device.id,
          .arch = state.device.arch.c_str(),
          .parallel_for = threads.parallel_for,
          .parallel_for_user = threads.user,
          .threads = threads.count};
}

/// The use of the CPU for the length of one call.
class CpuSession {
 public:
  CpuSession(Context& context, const DeviceState& state)
      : launch(plain_launch(context, state)), scratch_(context.host_scratch) {}

  Launch launch;

  static const Hip* hip() { return nullptr; }
  static bool capturing() { return false; }
  static void expect_vendor() {}
  void* scratch(uint64_t bytes) { return scratch_.reserve(bytes); }

 private:
  HostScratch::Lease scratch_;
};

/// The use of one GPU and stream for the length of one call: the device is current, and no other
/// call is enqueuing on the stream.
class GpuSession {
 public:
  GpuSession(Context& context, DeviceState& state, void* stream);

  Launch launch;

  [[nodiscard]] const Hip* hip() const { return &hip_; }

  /// Asks HIP the first time, and sets `launch.flags`.
  [[nodiscard]] bool capturing();

  /// Before any code but our own kernels gets `launch`.
  void expect_vendor() {
    current_device_.may_have_changed = true;
    static_cast<void>(capturing());
  }

  [[nodiscard]] void* likely_scratch() const { return scratch_->memory(); }
  void* scratch(uint64_t bytes) {
    return scratch_->reserve(hip_, launch.stream, bytes, capturing());
  }

  /// Refuses host memory passed as a GPU tensor, where HIP can tell, and what no graph can hold.
  void check_runnable(const Call& call);

 private:
  Uncancellable uncancellable_;
  Loader& loader_;
  StreamScratch* scratch_;
  const Hip& hip_;
  CurrentDevice current_device_;
  bool knows_of_capture_ = false;
  std::unique_lock<std::mutex> stream_lock_;
};

/// Calls `use` with a session of the right kind. The pointers of a call that is to run are checked.
template <class Use>
[[gnu::always_inline]] inline auto in_session(Context& context, DeviceState& state,
                                              const Call& call, void* stream, Purpose purpose,
                                              const Use& use) {
  if (!state.device.gpu) {
    CpuSession session(context, state);
    return use(session);
  }
  GpuSession session(context, state, stream);
  if (purpose == Purpose::kRun) session.check_runnable(call);
  return use(session);
}

}  // namespace rocd::impl
