#pragma once

#include <pthread.h>

namespace rocd::impl {

/// Defers pthread_cancel for a scope. Unwinding from a system call inside a destructor, the dynamic
/// linker or a vendor's library would end the process, or leave a lock held. A warm CPU call makes
/// no such system call, and so does without.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace rocd::impl
