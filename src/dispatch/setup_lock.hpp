#pragma once

#include <atomic>
#include <cstdint>

namespace rocd::impl {

/// The process-wide, recursive lock for first-use work that CPU calls depend on. `fork` waits for
/// it, so that a child never inherits half-made state or a lock whose owner is gone.
class SetupLock {
 public:
  SetupLock();
  ~SetupLock();
  SetupLock(const SetupLock&) = delete;
  SetupLock& operator=(const SetupLock&) = delete;
};

/// For work too slow to keep `fork` waiting. A child treats it as free if its parent held it.
class SlowWorkMutex {
 public:
  void lock();
  void unlock() { holder_ = kNobody; }

 private:
  static constexpr uint64_t kNobody = UINT64_MAX;
  std::atomic<uint64_t> holder_ = kNobody;
};

}  // namespace rocd::impl
