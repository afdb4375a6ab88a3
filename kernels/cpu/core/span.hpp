// Index arithmetic.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/arithmetic.hpp"

namespace rocd::impl::cpu {

constexpr int64_t round_down(int64_t a, int64_t b) { return a / b * b; }

// The size, a multiple of `unit`, that cuts `total` evenly into parts of about `limit` at most.
constexpr int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
  return total == 0 ? unit : round_up(ceil_div(total, ceil_div(total, limit)), unit);
}

// [begin, end)
struct Span {
  int64_t begin, end;

  constexpr int64_t size() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr Span within(Span other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  constexpr Span less(int64_t origin) const { return {begin - origin, end - origin}; }
  // The index-th run of `length`, which is short or empty at the end.
  constexpr Span part(int64_t index, int64_t length) const {
    return within({begin + index * length, begin + (index + 1) * length});
  }
};

}  // namespace rocd::impl::cpu
