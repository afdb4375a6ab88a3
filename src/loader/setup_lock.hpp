#pragma once

#include "support/log.hpp"
#include "support/uncancellable.hpp"

namespace rocd::impl {

/// The process-wide, recursive lock for first-use work that CPU calls depend on. `fork` waits for
/// it, so that a child never inherits half-made state or a lock whose owner is gone.
class SetupLock {
 public:
  SetupLock();
  ~SetupLock();
  SetupLock(const SetupLock&) = delete;
  SetupLock& operator=(const SetupLock&) = delete;

 private:
  Uncancellable uncancellable_;
  // The host's log callback may wait for a lock that is held by a thread inside fork.
  LogDelay log_delay_;
};

}  // namespace rocd::impl
