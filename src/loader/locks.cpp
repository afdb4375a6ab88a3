#include "loader/locks.hpp"

#include <pthread.h>

#include <utility>

#include "loader/setup_lock.hpp"

namespace rocd::impl {
namespace {

constexpr std::chrono::seconds kForkPatience(3);

constinit ReentrantMutex setup_mutex, cache_mutex, linker_mutex;
std::recursive_mutex loading_mutex;
constinit bool linker_was_busy = false;

// A child forked during registration registers again, so the handlers may run more than once.
void before_fork() {
  linker_mutex.try_lock_for(kForkPatience);
  cache_mutex.lock();
}

void after_fork() {
  cache_mutex.unlock();
  if (linker_mutex.is_mine()) linker_mutex.unlock();
}

void after_fork_in_child() {
  if (!linker_mutex.is_mine()) {
    linker_was_busy = true;
    std::construct_at(&linker_mutex);
  }
  after_fork();
  std::construct_at(&loading_mutex);
}

void watch_for_fork() {
  // Unlike the guard of a static, pthread_once starts afresh in a child.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(before_fork, after_fork, after_fork_in_child); });
}

void lock_setup() { setup_mutex.lock(); }
void unlock_setup() { setup_mutex.unlock(); }

// At load, since a fork that has begun does not run handlers that are registered meanwhile.
[[gnu::constructor]] void watch_setup_for_fork() {
  // The other locks are taken inside this one, so fork must take them later. Handlers run in
  // reverse order of registration.
  watch_for_fork();
  pthread_atfork(lock_setup, unlock_setup, unlock_setup);
}

}  // namespace

SetupLock::SetupLock() { lock_setup(); }

SetupLock::~SetupLock() { unlock_setup(); }

std::unique_lock<ReentrantMutex> lock_caches() {
  watch_for_fork();
  return std::unique_lock(cache_mutex);
}

std::unique_lock<std::recursive_mutex> lock_loading() {
  watch_for_fork();
  return std::unique_lock(loading_mutex);
}

std::unique_lock<ReentrantMutex> lock_linker() {
  watch_for_fork();
  return std::unique_lock(linker_mutex);
}

bool take_interrupted_dlopen() { return std::exchange(linker_was_busy, false); }

}  // namespace rocd::impl
