#include "dispatch/trial/trial_device.hpp"

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <thread>

#include "support/memory.hpp"

namespace rocd::impl {

TrialDevice::Handle TrialDevice::owned(void* handle, HipError (*release)(void*)) const {
  return {handle, [hip = hip_, release](void* held) {
            if (release(held) != hip::kSuccess) hip->hipGetLastError();
          }};
}

TrialDevice::Handle TrialDevice::make_event() const {
  void* event = nullptr;
  hip_->check(hip_->hipEventCreateWithFlags(&event, 0), "create an event");
  return owned(event, hip_->hipEventDestroy);
}

TrialDevice::Handle TrialDevice::allocate(uint64_t bytes) const {
  if (bytes == 0) return nullptr;
  if (hip_ == nullptr) return {allocate_host(bytes), [](void* memory) { std::free(memory); }};
  void* memory = nullptr;
  hip_->check(hip_->hipMalloc(&memory, bytes), "allocate for a trial");
  return owned(memory, hip_->hipFree);
}

TrialDevice::Handle TrialDevice::allocate_anywhere(uint64_t bytes) const {
  try {
    return allocate(bytes);
  } catch (const Error& error) {
    const bool can_pin = hip_ != nullptr && hip_->hipHostMalloc && hip_->hipHostFree;
    if (error.status() != ROCD_OUT_OF_MEMORY || !can_pin) throw;
  }
  void* memory = nullptr;
  hip_->check(hip_->hipHostMalloc(&memory, bytes, 0), "allocate for a trial");
  return owned(memory, hip_->hipHostFree);
}

void TrialDevice::copy_and_wait(void* to, const void* from, uint64_t bytes, int kind) const {
  if (hip_ == nullptr) {
    std::memcpy(to, from, bytes);
    return;
  }
  hip_->check(hip_->hipMemcpyAsync(to, from, bytes, kind, stream_), "copy an operand");
  if (const HipError error = hip_->hipStreamSynchronize(stream_)) {
    hip_->hipDeviceSynchronize();  // The copy must not land in memory that is about to be freed.
    hip_->check(error, "wait for a copy");
  }
}

void TrialDevice::upload(void* to, const Bytes& from) const {
  copy_and_wait(to, from.data(), from.size(), hip::kCopyHostToDevice);
}

Bytes TrialDevice::download(const void* from, uint64_t bytes) const {
  Bytes copied(bytes);
  copy_and_wait(copied.data(), from, bytes, hip::kCopyDeviceToHost);
  return copied;
}

void TrialDevice::wait() const {
  if (hip_ != nullptr) hip_->check(hip_->hipStreamSynchronize(stream_), "wait for the stream");
}

double TrialDevice::seconds_for(const std::function<void()>& enqueue) {
  if (hip_ == nullptr) return wall_seconds_for(enqueue);
  if (!start_) start_ = make_event();
  if (!stop_) stop_ = make_event();
  hip_->check(hip_->hipEventRecord(start_.get(), stream_), "record an event");
  enqueue();
  hip_->check(hip_->hipEventRecord(stop_.get(), stream_), "record an event");
  wait();
  float milliseconds = 0;
  hip_->check(hip_->hipEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "read a time");
  return milliseconds / 1e3;
}

double wall_seconds_for(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool wait_for_idle_threads() {
  // Other threads' time is counted at scheduler ticks. Intel's OpenMP spins longest, for 200 ms.
  constexpr std::clock_t kTickMilliseconds = 10;
  constexpr int kMostTicks = 30;
  for (int tick = 0; tick < kMostTicks; ++tick) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(kTickMilliseconds));
    const std::clock_t busy_milliseconds = (std::clock() - before) / (CLOCKS_PER_SEC / 1000);
    if (busy_milliseconds < kTickMilliseconds / 10) return true;
  }
  return false;
}

}  // namespace rocd::impl
