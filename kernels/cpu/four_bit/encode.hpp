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

// count_exceeded: how many of the ascending thresholds each lane exceeds. NaN exceeds none.

#if ROCD_VECTOR_BYTES == 64
// [-1, 1] is cut into cells so narrow that at most one threshold is in or near each. A value's cell
// then gives its count, but for one comparison.
struct Cells {
  static constexpr float kPerUnit = 15;
  int32_t below[2 * kLanes];  // The number of thresholds under the cell.
  float next[2 * kLanes];     // The first that is not.

  template <int kCount>
  constexpr explicit Cells(const float (&thresholds)[kCount]) : below(), next() {
    for (int cell = 0; cell < 2 * kLanes; ++cell) {
      const float edge = (static_cast<float>(cell) - 0.51f) / kPerUnit - 1;
      const auto count = std::ranges::lower_bound(thresholds, edge) - thresholds;
      below[cell] = static_cast<int32_t>(count);
      next[cell] = count < kCount ? thresholds[count] : 1;
    }
  }
};

template <const auto& kThresholds>
ROCD_INLINE Codes count_exceeded(const Scaled& x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  static constexpr Cells kCells(kThresholds);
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
#else
template <const auto& kThresholds>
ROCD_INLINE Codes count_exceeded(const Scaled& x) {
  constexpr int kCount = std::size(kThresholds);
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
    for (const float threshold : kThresholds) {
      ROCD_UNROLL
      for (int w = 0; w < kWays; ++w) counts[w] = increment_where(x[w] > threshold, counts[w]);
    }
  }
  return counts;
}
#endif

ROCD_INLINE Codes encode_nf4(const Scaled& x) {
  return count_exceeded<codebooks::kNf4Thresholds>(x);
}

ROCD_INLINE Codes encode_fp4(const Scaled& x) {
  constexpr int32_t kByMagnitude = [] {
    int32_t nibbles = 0;
    for (int i = 0; i < 8; ++i) nibbles |= codebooks::kFp4CodeByMagnitude[i] << 4 * i;
    return nibbles;
  }();
  Scaled magnitudes;
  ROCD_UNROLL
  for (int w = 0; w < kWays; ++w) magnitudes[w] = abs(x[w]);
  Codes codes = count_exceeded<codebooks::kFp4Thresholds>(magnitudes);
  ROCD_UNROLL
  for (int w = 0; w < kWays; ++w)
    codes[w] = (splat(kByMagnitude) >> 4 * codes[w] & 7) | ((x[w] < 0.0f) & 8);
  return codes;
}

}  // namespace rocd::impl::cpu
