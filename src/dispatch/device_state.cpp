#include "dispatch/device_state.hpp"

namespace rocd::impl {

void DeviceState::forget_stream(const Hip& hip, void* stream) {
  StreamScratch& scratch = streams.get(stream);
  const std::lock_guard lock(scratch.mutex);
  release(hip, scratch, stream);
  streams.forget(stream);
}

void DeviceState::release_streams(const Hip& hip) {
  streams.for_each([&](StreamScratch& scratch) {
    const std::lock_guard lock(scratch.mutex);
    if (!scratch.user) return;
    // The host may have destroyed the stream, so wait for the whole device; and do so for each
    // stream, since a call may have added to this one until its lock was taken.
    const CurrentDevice current(hip, device.id.id);
    hip.check(hip.hipDeviceSynchronize(), "wait for the device");
    // This handle also names other threads' streams, which may be in use.
    const bool shared = reinterpret_cast<uintptr_t>(*scratch.user) == hip::kPerThreadStream;
    release(hip, scratch, shared ? std::nullopt : scratch.user);
  });
}

void DeviceState::discard_streams(const Hip& hip) {
  std::optional<CurrentDevice> current;
  streams.for_each([&](StreamScratch& scratch) {
    if (!current) {
      current.emplace(hip, device.id.id);
      if (hip.hipDeviceSynchronize() != hip::kSuccess) hip.hipGetLastError();
    }
    scratch.discard(hip);
  });
}

void DeviceState::release(const Hip& hip, StreamScratch& scratch, std::optional<void*> stream) {
  scratch.release(hip);
  if (stream) {
    for (Kernels* kernels : catalog.loaded()) kernels->forget_stream(*stream);
  }
  scratch.user.reset();
}

}  // namespace rocd::impl
