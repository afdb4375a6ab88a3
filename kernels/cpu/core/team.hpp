// Threads and memory for one call.
#pragma once

#include <rocm_dispatch/provider.h>

#include <atomic>

#include "cpu/core/arena.hpp"
#include "cpu/core/floating_point.hpp"
#include "cpu/vector/types.hpp"

namespace rocd::impl::cpu {

// For estimates of work, which may exceed any integer.
template <class... Sizes>
double volume(Sizes... sizes) {
  return (static_cast<double>(sizes) * ...);
}

// Reading an operand from memory takes about as long as multiplying it by this many rows.
inline constexpr int64_t kRowsPerRead = 8;
// The same for reading and decoding quantized weights.
inline constexpr int64_t kRowsPerDecode = 4;
inline constexpr int kMulAddsPerCycle = 2 * kLanes;

// An operation is written once, against a Team. One that only measures runs no items, so the size
// of the workspace comes from the very code that uses it. Operands may be read only within items.
class Team {
 public:
  enum class Mode { kMeasure, kRun };

  struct Choices {
    int32_t variant;  // As in rocd_launch: 0 leaves the choice of kernel to the operation.
    bool in_pairs;  // The call is in bf16, and is to use the kernels of cpu/pairs where they gain.
  };

  Team(const rocd_launch& launch, Mode mode, Choices choices)
      : launch_(launch),
        mode_(mode),
        choices_(choices),
        arena_(mode == Mode::kRun ? static_cast<char*>(launch.workspace) : nullptr) {}

  // Memory that lasts until the call ends.
  Arena& shared() { return arena_; }
  int64_t workspace_bytes() const { return arena_.used(); }

  int32_t variant() const { return choices_.variant; }
  bool in_pairs() const { return kHasPairs && choices_.in_pairs; }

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
  Choices choices_;
  Arena arena_;
};

}  // namespace rocd::impl::cpu
