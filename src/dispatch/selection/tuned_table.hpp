#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <forward_list>
#include <memory>
#include <vector>

#include "dispatch/selection/entry.hpp"
#include "dispatch/tuning/result.hpp"

namespace rocd::impl {

/// A tuning result, applied to the candidates that this process has found.
///
/// The winner moves ahead of those that it was timed against. It passes neither a file that
/// ROCM_DISPATCH_LIB_PATH leads to, nor a newcomer that outranks all of those.
class TunedOrder {
 public:
  /// `candidates` are the viable ones. Unless `is_live`, their paths are only names.
  TunedOrder(Tuning measured, const std::vector<Entry*>& candidates, bool is_live);

  Tuning tuning;
  Entry* winner = nullptr;  ///< Null if the result is void.
  int32_t variant = 0;

  /// Whether the winner is to be tried no later than this one.
  [[nodiscard]] bool winner_passes(const Entry* entry) const {
    return std::ranges::count(rivals_, entry) != 0;
  }

 private:
  std::vector<const Entry*> rivals_;  ///< With the winner itself.
};

/// Tuning results by class of problem. One thread at a time adds, while any read without a lock.
class TunedTable {
 public:
  [[nodiscard]] bool empty() const { return !in_use_.load(std::memory_order_acquire); }

  [[nodiscard]] const TunedOrder* find(uint64_t key) const {
    const Slot* slot = slot_for(key);
    return slot != nullptr ? slot->order.load(std::memory_order_acquire) : nullptr;
  }

  [[nodiscard]] std::vector<const TunedOrder*> all() const;

  /// In place of any earlier result for its class.
  void add(TunedOrder order);

 private:
  struct Slot {
    Slot(const TunedOrder& first, Slot* rest) : key(first.tuning.key), order(&first), next(rest) {}

    uint64_t key;
    std::atomic<const TunedOrder*> order;
    Slot* next;
  };

  static constexpr int kBucketBits = 10;
  using Buckets = std::array<std::atomic<Slot*>, 1 << kBucketBits>;

  /// The high bits of a key are the well mixed ones.
  [[nodiscard]] std::atomic<Slot*>& bucket_for(uint64_t key) const {
    return (*buckets_)[key >> (64 - kBucketBits)];
  }

  [[nodiscard]] Slot* slot_for(uint64_t key) const {
    Slot* slot = empty() ? nullptr : bucket_for(key).load(std::memory_order_acquire);
    while (slot != nullptr && slot->key != key) slot = slot->next;
    return slot;
  }

  std::atomic<bool> in_use_ = false;
  std::unique_ptr<Buckets> buckets_;
  std::forward_list<Slot> slots_;
  std::forward_list<TunedOrder> orders_;  // A running call may still be reading a superseded one.
};

}  // namespace rocd::impl
