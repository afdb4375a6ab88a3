#include "dispatch/setup_lock.hpp"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "loader/locks.hpp"
#include "platform/fork.hpp"

namespace rocd::impl {
namespace {

// Recursion is counted by hand: a recursive mutex knows its owner by a thread id that fork changes.
constinit std::mutex mutex;
constinit thread_local int depth = 0;

void acquire() {
  if (depth++ == 0) mutex.lock();
}

void release() {
  if (--depth == 0) mutex.unlock();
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

void SlowWorkMutex::lock() {
  const uint64_t this_process = fork_generation();
  while (holder_.exchange(this_process) == this_process) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace rocd::impl
