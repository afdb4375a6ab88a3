// The outcome of a comparison as rows, one for each comparison.
#pragma once

#include <array>
#include <optional>

#include "comparison.hpp"

namespace rocd::bench {

// What was measured, and on what: labels and their texts.
using Header = std::vector<std::pair<std::string, std::string>>;

inline constexpr std::array kColumns{"Case",      "Served by", "Speed",  "Of limit", "Against",
                                     "Its speed", "Ratio",     "Target", "Note"};

struct Row {
  // As printed, in the order of kColumns.
  std::string name, served_by, speed, share, against, its_speed, comparison, goal, note;
  std::optional<double> ratio, target;  // Of speeds: above 1, the case is the faster.

  std::array<std::string, kColumns.size()> cells() const {
    return {name, served_by, speed, share, against, its_speed, comparison, goal, note};
  }
};

// Targets are set for the standard shapes on a CPU, and are left out elsewhere.
std::vector<Row> make_rows(const Comparison& comparison, bool with_targets);

void print_table(const Header& header, const std::vector<Row>& rows);

}  // namespace rocd::bench
