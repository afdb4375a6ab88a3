#pragma once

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

}  // namespace rocd::impl
