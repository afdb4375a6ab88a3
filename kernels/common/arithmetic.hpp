#pragma once

#include <stdint.h>

namespace rocd::impl {

/// For a count that is not negative. It cannot overflow.
constexpr int64_t ceil_div(int64_t count, int64_t size) {
  return count == 0 ? 0 : (count - 1) / size + 1;
}

constexpr int64_t round_up(int64_t count, int64_t size) { return ceil_div(count, size) * size; }

}  // namespace rocd::impl
