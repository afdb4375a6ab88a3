#include "dispatch/setup_lock.hpp"

#include <pthread.h>

#include <mutex>

#include "loader/locks.hpp"

namespace rocd::impl {
namespace {

// Recursion is counted by hand: a recursive mutex knows its owner by a thread id that fork changes.
constinit std::mutex mutex;
constinit thread_local int times_held = 0;

void acquire() {
  if (times_held++ == 0) mutex.lock();
}

void release() {
  if (--times_held == 0) mutex.unlock();
}

}  // namespace

SetupLock::SetupLock() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    // The loader's lock is taken inside this one, so fork must take it second. Handlers run in
    // reverse order of registration.
    static_cast<void>(lock_caches());
    pthread_atfork(acquire, release, release);
  });
  acquire();
}

SetupLock::~SetupLock() { release(); }

}  // namespace rocd::impl
