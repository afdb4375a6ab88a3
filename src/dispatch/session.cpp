#include "dispatch/session.hpp"

namespace rocd::impl {

GpuSession::GpuSession(Context& context, DeviceState& state, void* stream)
    : launch(plain_launch(context, state)),
      hip_(context.loader.hip()),  // Refuses if the host has loaded a second runtime since.
      current_device_(hip_, state.device.id.id) {
  launch.stream = stream;
  // The null and per-thread streams follow the current device.
  const bool has_own_device = reinterpret_cast<uintptr_t>(stream) > hip::kPerThreadStream;
  if (has_own_device && hip_.hipStreamGetDevice != nullptr) {
    int streams_device = launch.device.id;
    hip_.check(hip_.hipStreamGetDevice(stream, &streams_device), "query the stream");
    if (streams_device != launch.device.id) {
      fail(ROCD_INVALID_ARGUMENT, "stream belongs to gpu:{}, but the tensors are on gpu:{}",
           streams_device, launch.device.id);
    }
  }
  // Only now: HIP 7 checks the handle in the call above, but not in this one.
  if (hip_.is_capturing(stream)) launch.flags |= ROCD_LAUNCH_CAPTURING;
  scratch_ = &state.streams.get(stream);
  stream_lock_ = std::unique_lock(scratch_->mutex);
  scratch_->user = stream;
}

// No answer may be kept: the host can free or unregister memory unseen.
void GpuSession::check_runnable(const Call& call) const {
  constexpr uint32_t kRandom = ROCD_FEATURE_DROPOUT | ROCD_FEATURE_DEVICE_OFFSET;
  if (capturing() && (call.problem.features & kRandom) == ROCD_FEATURE_DROPOUT &&
      call.problem.op == ROCD_OP_ATTENTION_FORWARD) {
    fail(ROCD_INVALID_ARGUMENT,
         "the stream is capturing, and without dropout.device_offset every replay would draw the "
         "same mask");
  }
  for (const Operand& operand : call.operands()) {
    if (operand.count > 0 && hip_.is_unreachable_host_memory(operand.data, launch.device.id)) {
      fail(ROCD_INVALID_ARGUMENT, "{} is said to be on {}, but {} is host memory", operand.name,
           device_name(launch.device), static_cast<const void*>(operand.data));
    }
  }
}

}  // namespace rocd::impl
