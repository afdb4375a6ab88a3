#include "loader/locks.hpp"

#include <pthread.h>

namespace rocd::impl {
namespace {

std::mutex cache_mutex;
std::recursive_mutex loading_mutex;

// A child forked during registration registers again, so the handlers may run more than once.
thread_local int fork_depth = 0;

void before_fork() {
  if (fork_depth++ == 0) cache_mutex.lock();
}

void after_fork() {
  if (--fork_depth == 0) cache_mutex.unlock();
}

void after_fork_in_child() {
  after_fork();
  std::construct_at(&loading_mutex);
}

void watch_for_fork() {
  // Unlike the guard of a static, pthread_once starts afresh in a child.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(before_fork, after_fork, after_fork_in_child); });
}

}  // namespace

std::unique_lock<std::mutex> lock_caches() {
  watch_for_fork();
  return std::unique_lock(cache_mutex);
}

std::unique_lock<std::recursive_mutex> lock_loading() {
  watch_for_fork();
  return std::unique_lock(loading_mutex);
}

}  // namespace rocd::impl
