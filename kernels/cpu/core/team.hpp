// Threads and memory for one call.
#pragma once

#include <rocm_dispatch/provider.h>

#include <atomic>

#include "cpu/core/span.hpp"
#include "cpu/vector/types.hpp"

namespace rocd::impl::cpu {

// For estimates of work, which may exceed any integer.
template <class... Sizes>
double volume(Sizes... sizes) {
  return (static_cast<double>(sizes) * ...);
}

// Reading an operand from memory takes about as long as multiplying it by this many rows.
inline constexpr int64_t kRowsPerRead = 8;
inline constexpr int kMulAddsPerCycle = 2 * kLanes;

// Hands out consecutive pieces of the workspace. With no workspace it only counts.
class Arena {
 public:
  explicit Arena(char* base = nullptr) : base_(base) {}

  template <class T>
  T* take(int64_t count) {
    char* piece = base_ ? base_ + used_ : nullptr;
    used_ += round_up(count * static_cast<int64_t>(sizeof(T)), kAlignment);
    return reinterpret_cast<T*>(piece);
  }
  int64_t used() const { return used_; }

 private:
  static constexpr int64_t kAlignment = 128;  // Cores fetch cache lines in pairs.
  char* base_;
  int64_t used_ = 0;
};

// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing. The host's
// modes and flags come back afterwards.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint();
  ~DefaultFloatingPoint();
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;

 private:
  uint64_t control_ = 0;
  [[maybe_unused]] uint64_t status_ = 0;
};

// An operation is written once, against a Team. One that only measures runs no items, so the size
// of the workspace comes from the very code that uses it. Operands may be read only within items.
class Team {
 public:
  enum class Mode { kMeasure, kRun };

  Team(const rocd_launch& launch, Mode mode)
      : launch_(launch),
        mode_(mode),
        arena_(mode == Mode::kRun ? static_cast<char*>(launch.workspace) : nullptr) {}

  // Memory that lasts until the call ends.
  Arena& shared() { return arena_; }
  int64_t workspace_bytes() const { return arena_.used(); }

  // As in rocd_launch: 0 leaves the choice of kernel to the operation.
  int32_t variant() const { return launch_.variant; }

  // How many threads are worth waking for work that takes one core about `cycles`.
  int64_t workers_for(double cycles) const;

  // Calls work(scratch, item) for each item, in roughly ascending order. Each worker has its own
  // scratch, made by make_scratch(Arena&).
  template <class MakeScratch, class Work>
  void run(int64_t items, int64_t workers, MakeScratch make_scratch, Work work) {
    workers = std::min(workers, items);
    Arena counter;
    make_scratch(counter);
    char* memory = arena_.take<char>(workers * counter.used());
    if (mode_ == Mode::kMeasure) return;

    std::atomic<int64_t> next = 0;
    auto worker = [&](int32_t index) {
      Arena own(memory + index * counter.used());
      auto scratch = make_scratch(own);
      for (int64_t item = 0; (item = next.fetch_add(1, std::memory_order_relaxed)) < items;) {
        work(scratch, item);
      }
    };
    const rocd_task_fn task = [](void* argument, int32_t index) {
      const DefaultFloatingPoint environment;
      (*static_cast<decltype(worker)*>(argument))(index);
    };
    start(workers, task, &worker);
  }

  // The same, for work that needs no scratch: work(item).
  template <class Work>
  void run(int64_t items, int64_t workers, Work work) {
    run(
        items, workers, [](Arena&) { return nullptr; },
        [&](std::nullptr_t, int64_t item) { work(item); });
  }

 private:
  void start(int64_t workers, rocd_task_fn task, void* argument) const;

  const rocd_launch& launch_;
  Mode mode_;
  Arena arena_;
};

}  // namespace rocd::impl::cpu
