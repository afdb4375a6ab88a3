#include "dispatch/selection/tuned_table.hpp"

namespace rocd::impl {

std::vector<const TunedOrder*> TunedTable::all() const {
  std::vector<const TunedOrder*> found;
  if (empty()) return found;
  for (const std::atomic<Slot*>& bucket : *buckets_) {
    for (const Slot* slot = bucket; slot != nullptr; slot = slot->next)
      found.push_back(slot->order);
  }
  return found;
}

void TunedTable::add(TunedOrder order) {
  if (!buckets_) buckets_ = std::make_unique<Buckets>();
  const TunedOrder& kept = orders_.emplace_front(std::move(order));
  if (Slot* slot = slot_for(kept.tuning.key)) {
    slot->order = &kept;
    return;
  }
  std::atomic<Slot*>& bucket = bucket_for(kept.tuning.key);
  bucket = &slots_.emplace_front(kept, bucket.load());
  in_use_ = true;
}

}  // namespace rocd::impl
