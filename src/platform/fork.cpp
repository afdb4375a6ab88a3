#include "platform/fork.hpp"

#include <pthread.h>

#include <atomic>

namespace rocd::impl {
namespace {

std::atomic<uint64_t> generation = 0;
std::atomic<bool> registered = false;

void count_fork() { generation.fetch_add(1, std::memory_order_relaxed); }

}  // namespace

uint64_t fork_generation() {
  // A lock here could be held across a fork. Racing threads may each register, which is harmless.
  if (!registered.load(std::memory_order_acquire) &&
      pthread_atfork(nullptr, nullptr, count_fork) == 0) {
    registered.store(true, std::memory_order_release);
  }
  return generation.load(std::memory_order_relaxed);
}

}  // namespace rocd::impl
