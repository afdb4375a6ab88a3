#include "dispatch/selection/tuned_table.hpp"
#include "loader/files.hpp"

#include <algorithm>
#include <iterator>

namespace rocd::impl {

TunedOrder::TunedOrder(Tuning measured, const std::vector<Entry*>& candidates, bool is_live)
    : tuning(std::move(measured)) {
  if (tuning.why_void) return;
  const auto timed_as = [&](const Contender& contender, const Entry* entry) {
    const std::string& path = entry->candidate().file.path;
    return contender.samples > 0 && contender.provider == entry->name() &&
           (contender.path == path || (is_live && same_file(contender.path, path)));
  };
  const Contender& best = tuning.contenders.at(tuning.winner);
  const auto found =
      std::ranges::find_if(candidates, [&](const Entry* entry) { return timed_as(best, entry); });
  if (found == candidates.end()) {
    tuning.why_void = Reason{"tuning_winner_absent",
                             text("its winner, {}, is not a usable candidate here", best.path),
                             "Run rocm-dispatch tune in this process's environment"};
    return;
  }
  winner = *found;
  variant = best.variant;
  std::ranges::copy_if(candidates, std::back_inserter(rivals_), [&](const Entry* entry) {
    return entry->candidate().file.is_override == winner->candidate().file.is_override &&
           std::ranges::any_of(tuning.contenders,
                               [&](const Contender& rival) { return timed_as(rival, entry); });
  });
}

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
