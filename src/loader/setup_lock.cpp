#include "loader/setup_lock.hpp"

#include <pthread.h>

#include "loader/locks.hpp"
#include "support/reentrant_mutex.hpp"

namespace rocd::impl {
namespace {

constinit ReentrantMutex mutex;

void acquire() { mutex.lock(); }
void release() { mutex.unlock(); }

// At load, since a fork that has begun does not run handlers that are registered meanwhile.
[[gnu::constructor]] void watch_for_fork() {
  // The loader's locks are taken inside this one, so fork must take them later. Handlers run in
  // reverse order of registration.
  static_cast<void>(lock_caches());
  pthread_atfork(acquire, release, release);
}

}  // namespace

SetupLock::SetupLock() { acquire(); }

SetupLock::~SetupLock() { release(); }

}  // namespace rocd::impl
