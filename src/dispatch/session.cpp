#include "dispatch/session.hpp"

namespace rocd::impl {

void Session::enter_gpu(Context& context, DeviceState& state, void* stream) {
  launch.stream = stream;
  reachable_ = &state.reachable;
  hip_ = &context.loader.hip();  // Refuses if the host has loaded a second runtime since.
  const int ordinal = launch.device.id;
  current_device_.emplace(*hip_, ordinal);
  if (hip_->is_capturing(launch.stream)) launch.flags |= ROCD_LAUNCH_CAPTURING;

  // The null and per-thread streams follow the current device.
  const bool has_own_device = reinterpret_cast<uintptr_t>(launch.stream) > hip::kPerThreadStream;
  if (has_own_device && hip_->hipStreamGetDevice != nullptr) {
    int streams_device = ordinal;
    hip_->check(hip_->hipStreamGetDevice(launch.stream, &streams_device), "query the stream");
    if (streams_device != ordinal) {
      fail(ROCD_INVALID_ARGUMENT, "stream belongs to gpu:{}, but the tensors are on gpu:{}",
           streams_device, ordinal);
    }
  }
  stream_scratch_ = &state.streams.get(launch.stream);
  stream_lock_ = std::unique_lock(stream_scratch_->mutex);
  stream_scratch_->user = launch.stream;
}

void Session::check_gpu_pointers(const Call& call) const {
  for (const Operand& operand : call.operands()) {
    if (operand.count == 0 || reachable_->has(operand.data)) continue;
    if (hip_->is_unreachable_host_memory(operand.data, launch.device.id)) {
      fail(ROCD_INVALID_ARGUMENT, "{} is said to be on {}, but {} is host memory", operand.name,
           device_name(launch.device), static_cast<const void*>(operand.data));
    }
    reachable_->add(operand.data);
  }
}

void* Session::reserve_scratch(uint64_t bytes) {
  return hip_ == nullptr ? host_scratch_.reserve(bytes)
                         : stream_scratch_->reserve(*hip_, launch.stream, bytes, capturing());
}

}  // namespace rocd::impl
