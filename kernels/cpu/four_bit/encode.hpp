// The codes of values that have been scaled to [-1, 1].
#pragma once

#include <algorithm>
#include <array>

#include "common/codebooks.hpp"
#include "cpu/vector/vector.hpp"

namespace rocd::impl::cpu {

// Each vector is a long chain of dependent steps, so several are encoded side by side.
inline constexpr int kWays = 4;
using Scaled = std::array<Floats, kWays>;
using Codes = std::array<Ints, kWays>;

// Whether no two thresholds fall in or near one fifteenth of a unit, which look-ups by cell need.
constexpr bool has_sparse_thresholds(const Codebook& book) {
  for (int i = 1; i < book.threshold_count(); ++i) {
    if (book.thresholds[i] - book.thresholds[i - 1] < 0.07f) return false;
  }
  return true;
}

// Whether a code is the number of thresholds exceeded.
constexpr bool is_ascending(const Codebook& book) { return std::ranges::is_sorted(book.values); }

#if ROCD_VECTOR_BYTES == 64
// [-1, 1] is cut into cells so narrow that at most one threshold is in or near each. A value's cell
// then gives its count, but for one comparison.
struct Cells {
  static constexpr float kPerUnit = 15;
  int32_t below[2 * kLanes];  // The number of thresholds under the cell.
  float next[2 * kLanes];     // The first that is not.

  constexpr explicit Cells(const Codebook& book) : below(), next() {
    for (int cell = 0; cell < 2 * kLanes; ++cell) {
      const float edge = (static_cast<float>(cell) - 0.51f) / kPerUnit - 1;
      const auto count = std::ranges::lower_bound(book.thresholds, edge) - book.thresholds;
      below[cell] = static_cast<int32_t>(count);
      next[cell] = book.thresholds[count];
    }
  }
};

template <rocd_format_4bit kFormat>
ROCD_INLINE Codes count_by_cells(const Scaled& x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  static constexpr Cells kCells(codebook_of(kFormat));
  Codes counts;
  ROCD_UNROLL
  for (int w = 0; w < kWays; ++w) {
    const Floats bounded = _mm512_maskz_min_ps(0xffff, max_number(x[w], splat(-1.0f)), splat(1.0f));
    const auto cell = std::bit_cast<__m512i>(
        mul_add(bounded, splat(Cells::kPerUnit), splat(kRounder + Cells::kPerUnit)));
    const auto look_up = [&](const auto* table) -> Floats {
      return _mm512_permutex2var_ps(std::bit_cast<Floats>(load(table)), cell,
                                    std::bit_cast<Floats>(load(table + kLanes)));
    };
    counts[w] =
        increment_where(bounded > look_up(kCells.next), std::bit_cast<Ints>(look_up(kCells.below)));
  }
  return counts;
}
#endif

// How many of the thresholds each lane exceeds. NaN exceeds none.
template <rocd_format_4bit kFormat>
ROCD_INLINE Codes count_exceeded(const Scaled& x) {
  constexpr int kCount = codebook_of(kFormat).threshold_count();
  static constexpr auto& kThresholds = codebook_of(kFormat).thresholds;
#if ROCD_VECTOR_BYTES == 64
  if constexpr (has_sparse_thresholds(codebook_of(kFormat))) return count_by_cells<kFormat>(x);
#endif
  Codes counts{};
  if constexpr (2 * kLanes > kCount) {
    // A binary search, in which the bits found so far select the next threshold.
    ROCD_UNROLL
    for (int step = (kCount + 1) / 2; step > 0; step /= 2) {
      const auto level = generate<Floats>(
          [&](int i) { return kThresholds[std::min((2 * i + 1) * step, kCount) - 1]; });
      ROCD_UNROLL
      for (int w = 0; w < kWays; ++w) {
        const Floats threshold = 2 * step > kCount ? splat(level[0]) : permute(level, counts[w]);
        counts[w] = increment_where(x[w] > threshold, counts[w] + counts[w]);
      }
    }
  } else {
    ROCD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const float threshold = kThresholds[i];
      ROCD_UNROLL
      for (int w = 0; w < kWays; ++w) counts[w] = increment_where(x[w] > threshold, counts[w]);
    }
  }
  return counts;
}

// What is compared with the thresholds.
template <rocd_format_4bit kFormat>
ROCD_INLINE Scaled searched_for(Scaled x) {
  if constexpr (codebook_of(kFormat).has_sign_bit) x = {abs(x[0]), abs(x[1]), abs(x[2]), abs(x[3])};
  return x;
}

template <rocd_format_4bit kFormat>
ROCD_INLINE Codes encode_values(const Scaled& x) {
  static constexpr const Codebook& kBook = codebook_of(kFormat);
  Codes codes = count_exceeded<kFormat>(searched_for<kFormat>(x));
  if constexpr (is_ascending(kBook)) return codes;
  static constexpr auto kNibbles = [] {
    std::array<uint32_t, 2> words{};
    for (int i = 0; i < 16; ++i) words[i / 8] |= uint32_t{kBook.codes[i]} << i % 8 * 4;
    return std::bit_cast<std::array<int32_t, 2>>(words);
  }();
  ROCD_UNROLL
  for (int w = 0; w < kWays; ++w) {
    if constexpr (kBook.has_sign_bit) {
      codes[w] = (splat(kNibbles[0]) >> 4 * codes[w] & 7) | ((x[w] < 0.0f) & 8);
    } else {
      codes[w] =
          (codes[w] < 8 ? splat(kNibbles[0]) : splat(kNibbles[1])) >> 4 * (codes[w] & 7) & 15;
    }
  }
  return codes;
}

}  // namespace rocd::impl::cpu
