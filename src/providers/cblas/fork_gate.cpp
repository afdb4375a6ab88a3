#include "providers/cblas/fork_gate.hpp"

#include <pthread.h>

#include "loader/locks.hpp"

namespace rocd::impl::cblas {
namespace {

constexpr pthread_rwlock_t kOpen = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kOpen;
constinit ReentrantMutex forking;  // The handlers are registered more than once.

void close_gate() {
  const bool is_first = !forking.is_mine();
  forking.lock();
  if (is_first) pthread_rwlock_wrlock(&gate);
}

void open_in_parent() {
  forking.unlock();
  if (!forking.is_mine()) pthread_rwlock_unlock(&gate);
}

void open_in_child() {
  forking.unlock();
  gate = kOpen;
}

// A fork that is waiting for a library to load sees no handler that is registered meanwhile. It
// must close the gate before it waits, and handlers run in reverse order of registration.
[[gnu::constructor]] void watch_for_fork() {
  static_cast<void>(lock_linker());
  ForkGate::precede_handlers();
}

}  // namespace

ForkGate::ForkGate() { pthread_rwlock_rdlock(&gate); }

ForkGate::~ForkGate() { pthread_rwlock_unlock(&gate); }

void ForkGate::precede_handlers() { pthread_atfork(close_gate, open_in_parent, open_in_child); }

}  // namespace rocd::impl::cblas
