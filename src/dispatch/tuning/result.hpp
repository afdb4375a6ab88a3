// What tuning measured for one class of problem, and the rule that picks the winner.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/reason.hpp"

namespace rocd::impl {

/// One library, running one of its kernel variants.
struct Contender {
  std::string provider;
  std::string path;
  uint64_t fingerprint = 0;  ///< Of the file and of librocm_dispatch, when it was timed.
  int32_t variant = 0;
  std::string variant_name;

  int32_t samples = 0;
  // Of one call: the median, and the quartiles around it.
  int64_t median_ns = 0, low_ns = 0, high_ns = 0;
  std::optional<Reason> disqualified;  ///< Set if, and only if, there are no samples.

  void summarize(std::vector<double> seconds);

  /// "builtin-cpu", or "builtin-cpu (narrow)"
  [[nodiscard]] std::string label() const;
};

struct Tuning {
  uint64_t key = 0;
  std::string problem_class;
  std::string problem;  ///< The one that was timed.
  /// In the default order, so the first that has samples is the default.
  std::vector<Contender> contenders;
  uint32_t winner = 0;

  std::string file;                ///< Where it is stored.
  std::optional<Reason> why_void;  ///< Why it is void. There may then be no contenders.
};

/// The default, unless others beat it by more than noise; then the fastest of those.
uint32_t pick_winner(const std::vector<Contender>& contenders);

}  // namespace rocd::impl
