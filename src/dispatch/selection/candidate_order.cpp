#include "dispatch/selection/candidate_order.hpp"

#include <utility>

namespace rocd::impl {

// The first or second candidate usually serves, so picking each in turn beats sorting them all.
Entry* CandidateOrder::next_by_shape() {
  const auto is_before = [&](const Entry* a, const Entry* b) {
    return precedes(a->candidate(), b->candidate(), problem_);
  };
  Entry* best = nullptr;
  for (Entry* entry : entries_) {
    if (latest_ != nullptr && !is_before(latest_, entry)) continue;
    if (best == nullptr || is_before(entry, best)) best = entry;
  }
  return latest_ = best;
}

Entry* CandidateOrder::next_as_tuned() {
  if (displaced_ != nullptr) return std::exchange(displaced_, nullptr);
  Entry* entry = next_by_rank();
  if (gave_winner_) return entry == tuned_->winner ? next_by_rank() : entry;
  if (!tuned_->winner_passes(entry)) return entry;
  gave_winner_ = true;
  if (entry != tuned_->winner) displaced_ = entry;
  return tuned_->winner;
}

}  // namespace rocd::impl
