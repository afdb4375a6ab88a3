#pragma once

#include <algorithm>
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

}  // namespace rocd::impl
