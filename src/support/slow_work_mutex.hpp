#pragma once

#include <unistd.h>

#include <atomic>

namespace rocd::impl {

/// For work that `fork` must not wait for. A child treats it as free if its parent held it.
class SlowWorkMutex {
 public:
  void lock() {
    const pid_t this_process = getpid();
    while (holder_.exchange(this_process) == this_process) usleep(200);
  }
  void unlock() { holder_ = 0; }

 private:
  std::atomic<pid_t> holder_ = 0;
};

}  // namespace rocd::impl
