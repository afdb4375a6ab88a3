#pragma once

#include <span>

#include "dispatch/selection/catalog.hpp"

namespace rocd::impl {

/// A route's candidates in the order for one call: by their ranks for the problem, with a tuning
/// run's winner moved up. It allocates nothing.
class CandidateOrder {
 public:
  /// `entries` are the route's `viable` or `all`. `tuned` may be null.
  CandidateOrder(const Route& route, std::span<Entry* const> entries, const Problem& problem,
                 const TunedOrder* tuned = nullptr)
      : entries_(entries),
        problem_(problem),
        ranks_by_shape_(route.ranks_by_shape),
        tuned_(tuned != nullptr && tuned->winner != nullptr ? tuned : nullptr) {}

  /// Null after the last.
  [[gnu::always_inline]] Entry* next() {
    return tuned_ == nullptr ? next_by_rank() : next_as_tuned();
  }

 private:
  [[gnu::always_inline]] Entry* next_by_rank() {
    if (taken_ == entries_.size()) return nullptr;
    ++taken_;
    return ranks_by_shape_ ? next_by_shape() : entries_[taken_ - 1];
  }

  Entry* next_by_shape();
  Entry* next_as_tuned();

  std::span<Entry* const> entries_;
  const Problem& problem_;
  bool ranks_by_shape_;
  bool gave_winner_ = false;
  const TunedOrder* tuned_;
  std::size_t taken_ = 0;
  Entry* latest_ = nullptr;     ///< By rank.
  Entry* displaced_ = nullptr;  ///< By the winner, and next in line.
};

}  // namespace rocd::impl
