#include "dispatch/session.hpp"

#include "dispatch/trial/trial_device.hpp"

namespace rocd::impl {

GpuSession::GpuSession(Context& context, DeviceState& state, void* stream)
    : launch(plain_launch(context, state)),
      loader_(context.loader),
      scratch_(state.streams.find(stream)),
      // A new stream may be a second runtime's, and the loader refuses if there is one.
      hip_(scratch_ != nullptr ? *context.devices.hip_for(state) : loader_.hip()),
      current_device_(hip_, state.device.id.id) {
  launch.stream = stream;
  current_device_.may_have_changed = false;
  // The null and per-thread streams follow the current device.
  const bool has_own_device = reinterpret_cast<uintptr_t>(stream) > hip::kPerThreadStream;
  if (has_own_device && hip_.hipStreamGetDevice != nullptr) {
    int streams_device = launch.device.id;
    hip_.check(hip_.hipStreamGetDevice(stream, &streams_device), "query the stream");
    if (streams_device != launch.device.id) {
      reject("stream belongs to gpu:{}, but the tensors are on gpu:{}", streams_device,
             launch.device.id);
    }
  }
  // HIP 7 checks the handle in the call above. An older one may do so only in this.
  if (!hip_.captures_kernels() || (has_own_device && hip_.hipStreamGetDevice == nullptr)) {
    static_cast<void>(capturing());
  }
  if (scratch_ == nullptr) scratch_ = &state.streams.get(stream);
  stream_lock_ = std::unique_lock(scratch_->mutex);
  scratch_->user = stream;
}

bool GpuSession::capturing() {
  if (!knows_of_capture_ && hip_.is_capturing(launch.stream)) launch.flags |= ROCD_LAUNCH_CAPTURING;
  knows_of_capture_ = true;
  return (launch.flags & ROCD_LAUNCH_CAPTURING) != 0;
}

// No answer may be kept: the host can free or unregister memory unseen.
void GpuSession::check_runnable(const Call& call) {
  constexpr uint32_t kRandom = ROCD_FEATURE_DROPOUT | ROCD_FEATURE_DEVICE_OFFSET;
  if ((call.problem.features & kRandom) == ROCD_FEATURE_DROPOUT &&
      call.problem.op == ROCD_OP_ATTENTION_FORWARD && capturing()) {
    reject(
        "the stream is capturing, and without dropout.device_offset every replay would draw the "
        "same mask");
  }
  for (const Operand& operand : call.operands()) {
    if (operand.count == 0 || &operand == call.in_place || !hip_.is_unknown_memory(operand.data)) {
      continue;
    }
    loader_.hip();  // It may be a second runtime's too.
    if (hip_.needs_known_memory(launch.device.id)) {
      reject("{} is said to be on {}, but {} is host memory", operand.name,
             device_name(launch.device), static_cast<const void*>(operand.data));
    }
  }
  if (const Operand* checked = call.checked_on_host; checked != nullptr && checked->count > 0) {
    if (capturing()) {
      reject("the stream is capturing, so {} cannot be checked; import the weights beforehand",
             checked->name);
    }
    Bytes copy = TrialDevice(&hip_, launch.stream).download(checked->data, checked->span_bytes);
    call.check_contents(call.problem, copy.data());
  }
}

}  // namespace rocd::impl
