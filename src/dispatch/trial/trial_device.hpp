// Memory and a clock for testing or timing work on one stream, on either kind of device.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "platform/hip.hpp"

namespace rocd::impl {

using Bytes = std::vector<unsigned char>;

class TrialDevice {
 public:
  using Handle = std::unique_ptr<void, std::function<void(void*)>>;

  /// `hip` is null for the CPU. A GPU must be current.
  TrialDevice(const Hip* hip, void* stream) : hip_(hip), stream_(stream) {}

  [[nodiscard]] Handle allocate(uint64_t bytes) const;

  /// On a full GPU, host memory that the GPU can reach: as right, but too slow to time anything on.
  [[nodiscard]] Handle allocate_anywhere(uint64_t bytes) const;

  // Each waits for the stream.
  void upload(void* to, const Bytes& from) const;
  [[nodiscard]] Bytes download(const void* from, uint64_t bytes) const;
  void wait() const;

  /// How long what `enqueue` starts takes: on a GPU by its own clock, through events.
  [[nodiscard]] double seconds_for(const std::function<void()>& enqueue);

 private:
  /// `kind` is a hip::kCopy* direction.
  void copy_and_wait(void* to, const void* from, uint64_t bytes, int kind) const;
  [[nodiscard]] Handle owned(void* handle, HipError (*release)(void*)) const;
  [[nodiscard]] Handle make_event() const;

  const Hip* hip_;
  void* stream_;
  Handle start_, stop_;
};

double wall_seconds_for(const std::function<void()>& work);

/// Waits until no other thread of the process is busy: a BLAS's threads spin for a while after its
/// last call, and would slow whoever comes next. False if that does not happen.
bool wait_for_idle_threads();

}  // namespace rocd::impl
