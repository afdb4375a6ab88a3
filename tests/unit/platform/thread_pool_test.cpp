#include "platform/thread_pool.hpp"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <latch>
#include <thread>
#include <vector>

#include "platform/fork.hpp"

namespace {
std::atomic<int64_t> allocations = 0;
}

void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

// NOLINTNEXTLINE(bugprone-reserved-identifier): by default TSan forbids threads in a forked child.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "die_after_fork=0";
}

namespace rocd::impl {
namespace {

template <class Task>
void parallel_for(int32_t count, Task task) {
  pool_parallel_for(
      nullptr, count, [](void* t, int32_t index) { (*static_cast<Task*>(t))(index); }, &task);
}

/// The counts are not atomic, so that TSan checks the pool's ordering.
bool each_runs_once(int32_t count) {
  std::vector<int> runs(count, 0);
  parallel_for(count, [&](int32_t index) { ++runs.at(index); });
  return runs == std::vector<int>(count, 1);
}

/// Returns only if `count` threads take part.
template <class Task>
void all_at_once(int32_t count, Task task) {
  std::latch everyone(count);
  parallel_for(count, [&](int32_t /*index*/) {
    everyone.arrive_and_wait();
    task();
  });
}

template <class Check>
bool holds_in_a_child(Check check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

void set_default_stack_size(std::size_t bytes) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, bytes);
  pthread_setattr_default_np(&attributes);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int32_t count : {0, 1, 2, 3, 17, 2}) EXPECT_TRUE(each_runs_once(count)) << count;
  parallel_for(-1, [](int32_t /*index*/) { ADD_FAILURE(); });
}

TEST(ThreadPool, GrowsToAThreadForEachTaskAndWakesSleepingWorkers) {
  for (int round = 0; round < 200; ++round) {
    const int32_t count = 2 + round % 7;
    std::atomic<int> arrived = 0;
    all_at_once(count, [&] { ++arrived; });
    ASSERT_EQ(arrived, count);
    std::this_thread::sleep_for(std::chrono::microseconds(round));
  }
}

TEST(ThreadPool, TheCallerWaitsForASlowWorker) {
  const auto caller = std::this_thread::get_id();
  bool finished = false;
  all_at_once(2, [&] {
    if (std::this_thread::get_id() == caller) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    finished = true;
  });
  EXPECT_TRUE(finished);
}

TEST(ThreadPool, ManyCallersMayNestAndRaceItsGrowth) {
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers(16);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 200; ++round) {
        parallel_for(2 + round % 5, [&](int32_t index) { wrong += !each_runs_once(2 + index); });
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(wrong, 0);
}

int nest(int depth) {
  int reached = 0;
  parallel_for(2, [&](int32_t index) {
    if (index == 0 && depth > 0) reached = nest(depth - 1) + 1;
  });
  return reached;
}

TEST(ThreadPool, NestsDeeperThanItHasJobs) { EXPECT_EQ(nest(100), 100); }

TEST(ThreadPool, AllocatesNothingWhenWarm) {
  all_at_once(4, [] {});
  const int64_t before = allocations;
  for (int round = 0; round < 100; ++round) {
    parallel_for(4, [](int32_t /*index*/) {});
    usleep(round * 2);
  }
  EXPECT_EQ(allocations, before);
}

TEST(ThreadPool, OnlyWorkersBlockSignals) {
  std::atomic<int> blocking = 0;
  all_at_once(3, [&] {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    blocking += sigismember(&mask, SIGUSR1);
  });
  EXPECT_EQ(blocking, 2);
}

TEST(ThreadPool, AChildGetsWorkersOfItsOwnWhileTheParentIsBusy) {
  // Workers have started, and nothing allocates: a sanitizer's own locks may not survive a fork.
  all_at_once(3, [] {});
  std::atomic<bool> stop = false;
  std::latch started(1);
  std::thread busy([&] {
    started.count_down();
    while (!stop) parallel_for(3, [](int32_t /*index*/) {});
  });
  started.wait();
  for (int round = 0; round < 10; ++round) {
    EXPECT_TRUE(holds_in_a_child([] {
      // TSan mistakes a thread on a reused stack for the parent's.
      set_default_stack_size(64 << 20);
      all_at_once(3, [] {});
      return each_runs_once(3);
    }));
  }
  stop = true;
  busy.join();
}

TEST(ThreadPool, RunsSeriallyIfNoThreadCanBeCreated) {
  EXPECT_TRUE(holds_in_a_child([] {
    set_default_stack_size(std::size_t{1} << 60);
    const auto caller = std::this_thread::get_id();
    int by_caller = 0;
    for (int round = 0; round < 2000; ++round) {
      parallel_for(4,
                   [&](int32_t /*index*/) { by_caller += std::this_thread::get_id() == caller; });
    }
    return by_caller == 8000;
  }));
}

TEST(Fork, TheGenerationRisesInEachChildAndNotInTheParent) {
  const uint64_t parent = fork_generation();
  EXPECT_TRUE(holds_in_a_child([&] {
    const uint64_t child = fork_generation();
    return child > parent && holds_in_a_child([&] { return fork_generation() > child; });
  }));
  EXPECT_EQ(fork_generation(), parent);
}

}  // namespace
}  // namespace rocd::impl
