#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <mutex>

namespace rocd::impl {

/// A recursive mutex for fork handlers. The standard one knows its owner by a thread id that fork
/// changes, and a thread-local count might have to be allocated in the handler.
class ReentrantMutex {
 public:
  void lock() {
    if (!is_mine()) mutex_.lock();
    take();
  }

  bool try_lock_for(std::chrono::seconds patience) {
    if (!is_mine() && !mutex_.try_lock_until(std::chrono::system_clock::now() + patience)) {
      return false;
    }
    take();
    return true;
  }

  void unlock() {
    if (--depth_ > 0) return;
    owner_.store({}, std::memory_order_relaxed);
    mutex_.unlock();
  }

  [[nodiscard]] bool is_mine() const {
    return owner_.load(std::memory_order_relaxed) == pthread_self();
  }

 private:
  void take() {
    owner_.store(pthread_self(), std::memory_order_relaxed);
    ++depth_;
  }

  std::timed_mutex mutex_;
  std::atomic<pthread_t> owner_{};
  int depth_ = 0;
};

}  // namespace rocd::impl
