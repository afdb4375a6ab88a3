#pragma once

#include <array>

#include "common/codebooks.hpp"

namespace rocd::impl {

/// Of formats 1, 2 and so on.
inline constexpr auto kFormatNames = [] {
  std::array<const char*, kCodebookCount> names{};
  for (int row = 0; row < kCodebookCount; ++row) names[row] = kCodebooks[row].name;
  return names;
}();

}  // namespace rocd::impl
