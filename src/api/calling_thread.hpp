#pragma once

#include <pthread.h>

namespace rocd::impl {

/// What the API remembers of a thread's latest call.
struct CallingThread {
  const char* provider = "";
  const char* error = "";

  /// Null if the thread has not called before, and there is no memory to start now. Until this has
  /// succeeded the thread must neither throw nor use a thread_local: glibc allocates those on first
  /// use, and ends the process if it cannot.
  static CallingThread* enter() noexcept {
    auto* known = static_cast<CallingThread*>(pthread_getspecific(key_));
    return known != nullptr && known != &kStarved ? known : enter_first();
  }

  /// Allocates nothing.
  static const CallingThread& peek() noexcept;

  /// Allocates nothing, and so may cut a long message short.
  void set_error(const char* function, const char* message) noexcept;

 private:
  static CallingThread* enter_first() noexcept;

  static const CallingThread kStarved;
  static const pthread_key_t key_;
};

}  // namespace rocd::impl
