#pragma once

#include <array>
#include <atomic>
#include <forward_list>
#include <memory>
#include <vector>

#include "dispatch/selection/tuned_order.hpp"

namespace rocd::impl {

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
