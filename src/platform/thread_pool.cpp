#include "platform/thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <new>
#include <thread>

#include "platform/fork.hpp"

namespace rocd::impl {
namespace {

constexpr int kMostWorkers = 1023;
constexpr int kMostJobs = 64;                       // Further concurrent callers work alone.
constexpr std::chrono::microseconds kSpinTime(50);  // A few times the cost of waking a thread.

/// Polls for kSpinTime, and returns whether the condition came true.
template <class Condition>
bool spin_until(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 16; ++i) {
      if (condition()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
    // On a busy machine, the thread that is awaited may need this very CPU.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// One call's tasks. Jobs are reused and never freed, so a late worker finds nothing or new work,
/// and a caller waits for tasks, never for workers.
class alignas(64) Job {
 public:
  bool try_start(int32_t count, rocd_task_fn task, void* argument) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    count_ = count;
    task_ = task;
    argument_ = argument;
    unfinished_ = count;
    unclaimed_ = count;
    return true;
  }

  [[nodiscard]] bool has_tasks() const { return unclaimed_ > 0; }

  /// Runs one task, between the two calls given, if any is left.
  template <class Before, class After>
  bool run_one(Before before, After after) {
    int32_t left = unclaimed_;
    do {
      if (left == 0) return false;
    } while (!unclaimed_.compare_exchange_weak(left, left - 1));
    before();
    task_(argument_, count_ - left);
    after();
    if (--unfinished_ == 0 && sleeping_) futex(FUTEX_WAKE_PRIVATE, 1);
    return true;
  }

  void finish() {
    while (run_one([] {}, [] {})) {
    }
    if (!spin_until([this] { return unfinished_ == 0; })) {
      sleeping_ = true;
      while (const int32_t left = unfinished_) futex(FUTEX_WAIT_PRIVATE, left);
      sleeping_ = false;
    }
    taken_.store(false, std::memory_order_release);
  }

 private:
  void futex(int operation, int32_t value) {
    syscall(SYS_futex, &unfinished_, operation, value, nullptr, nullptr, 0);
  }

  std::atomic<int32_t> unclaimed_ = 0;
  std::atomic<int32_t> unfinished_ = 0;
  std::atomic<bool> sleeping_ = false;
  std::atomic<bool> taken_ = false;
  int32_t count_ = 0;
  rocd_task_fn task_ = nullptr;
  void* argument_ = nullptr;
};

/// Lasts as long as the process. Its workers neither throw nor use a thread_local, since the first
/// of either allocates, and a failure there is fatal.
class Pool {
 public:
  Pool(uint64_t generation, Pool* parents) : generation_(generation), parents_(parents) {
    sem_init(&summons_, 0, 0);
  }

  [[nodiscard]] uint64_t generation() const { return generation_; }

  /// If a thread cannot be created, the others do its share.
  void grow_to(int wanted) {
    for (int count = workers_; count < wanted; count = workers_) {
      if (!workers_.compare_exchange_weak(count, count + 1) || start_worker()) continue;
      --workers_;
      return;
    }
  }

  bool try_run(int32_t count, rocd_task_fn task, void* argument) {
    for (int slot = 0; slot < kMostJobs; ++slot) {
      if (!jobs_[slot].try_start(count, task, argument)) continue;
      int used = slots_used_;
      while (used <= slot && !slots_used_.compare_exchange_weak(used, slot + 1)) {
      }
      recruit(std::min(count - 1, workers_.load()));
      jobs_[slot].finish();
      return true;
    }
    return false;
  }

 private:
  void recruit(int wanted) {
    int idle = idle_helpers_;
    while (idle < wanted && !idle_helpers_.compare_exchange_weak(idle, wanted)) {
    }
    for (; idle < wanted; ++idle) sem_post(&summons_);
  }

  bool start_worker() {
    // A new thread inherits the mask, and must never be picked to handle the host's signals.
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t worker{};
    const bool started = pthread_create(&worker, nullptr, work, this) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    if (started) pthread_detach(worker);
    return started;
  }

  static void* work(void* argument) {
    Pool& pool = *static_cast<Pool*>(argument);
    pthread_setname_np(pthread_self(), "rocd-worker");
    while (true) {
      if (sem_wait(&pool.summons_) == 0) pool.help();
    }
  }

  Job* open_job() {
    Job* const end = jobs_ + slots_used_;
    Job* const job = std::find_if(jobs_, end, [](const Job& j) { return j.has_tasks(); });
    return job == end ? nullptr : job;
  }

  /// Lingers after each task, so that back-to-back calls make no system call.
  void help() {
    while (true) {
      Job* job = nullptr;
      while (spin_until([&] { return (job = open_job()) != nullptr; })) {
        job->run_one([this] { --idle_helpers_; }, [this] { ++idle_helpers_; });
      }
      --idle_helpers_;
      // A caller may have counted on this helper just before it left.
      if (open_job() == nullptr) return;
      ++idle_helpers_;
    }
  }

  Job jobs_[kMostJobs];
  std::atomic<int> slots_used_ = 0;
  std::atomic<int> idle_helpers_ = 0;  ///< Summoned or spinning, and so sure to look for tasks.
  std::atomic<int> workers_ = 0;
  sem_t summons_;
  uint64_t generation_;
  [[maybe_unused]] Pool* parents_;  ///< Keeps it reachable for leak checkers.
};

std::atomic<Pool*> current_pool = nullptr;

/// A forked child has none of its parent's workers. Null if there is no memory for a pool.
Pool* live_pool() {
  const uint64_t generation = fork_generation();
  Pool* pool = current_pool;
  if (pool != nullptr && pool->generation() == generation) return pool;
  Pool* const made = new (std::nothrow) Pool(generation, pool);
  if (made == nullptr || current_pool.compare_exchange_strong(pool, made)) return made;
  delete made;
  return pool;
}

}  // namespace

void pool_parallel_for(void* /*user*/, int32_t count, rocd_task_fn task, void* argument) {
  Pool* const pool = count > 1 ? live_pool() : nullptr;
  if (pool != nullptr) pool->grow_to(std::min(count - 1, kMostWorkers));
  if (pool != nullptr && pool->try_run(count, task, argument)) return;
  for (int32_t index = 0; index < count; ++index) task(argument, index);
}

}  // namespace rocd::impl
