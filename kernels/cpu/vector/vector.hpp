// The vector layer: the primitives of this instruction set, and what moves data between lanes.
#pragma once

#if defined(__x86_64__) && !defined(__AVX2__)
#define ROCD_HAS_BYTE_LOOKUP 0
#include "cpu/vector/sse2.hpp"
#else
#define ROCD_HAS_BYTE_LOOKUP 1
#include "cpu/vector/highway.hpp"
#endif

namespace rocd::impl::cpu {

// Lane i is lane source(i) of a followed by b. `source` captures nothing.
template <class V, class Source>
ROCD_INLINE V shuffle(V a, V b, Source /*source*/) {
  return [&]<int... kI>(std::integer_sequence<int, kI...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Source{}(kI)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Source{}(kI)...});
#endif
  }(std::make_integer_sequence<int, kLanesIn<V>>{});
}

// Shuffles are cheapest within 16 bytes, which is a "group" below.
template <class V>
inline constexpr int kGroupLanes = 16 / sizeof(V{}[0]);

// Interleaves the lower (0) or upper (1) half of each group of a and b.
template <int kHalf, class V>
ROCD_INLINE V zip(V a, V b) {
  return shuffle(a, b, [](int i) {
    constexpr int kGroup = kGroupLanes<V>;
    return i / kGroup * kGroup + kHalf * kGroup / 2 + i % kGroup / 2 + i % 2 * kLanesIn<V>;
  });
}

// Combines lanes until each of the first kKept holds the result for those congruent to it.
template <int kKept, class V, class Combine, int kDistance = kLanesIn<V> / 2>
ROCD_INLINE V fold(V v, Combine combine) {
  if constexpr (kDistance < kKept) {
    return v;
  } else {
    const V other = shuffle(v, v, [](int i) { return i ^ kDistance; });
    return fold<kKept, V, Combine, kDistance / 2>(combine(v, other), combine);
  }
}

template <int kKept, class V>
ROCD_INLINE V fold_sum(V v) {
  return fold<kKept>(v, [](V a, V b) { return a + b; });
}

ROCD_INLINE float sum_of_lanes(Floats v) { return fold_sum<1>(v)[0]; }

ROCD_INLINE float max_of_lanes(Floats v) {
  return fold<1>(v, [](Floats a, Floats b) { return max(a, b); })[0];
}

// Lane i, of the first four, combines all lanes of v[i].
template <class Combine>
ROCD_INLINE Floats fold_four(const Floats (&v)[4], Combine combine) {
  const auto merge = [&](Floats a, Floats b) { return combine(zip<0>(a, b), zip<1>(a, b)); };
  return fold<4>(merge(merge(v[0], v[2]), merge(v[1], v[3])), combine);
}

// to[i] += the sum of the lanes of v[i].
ROCD_INLINE void add_four_sums(const Floats (&v)[4], float* to) {
  const Floats sums = fold_four(v, [](Floats a, Floats b) { return a + b; });
  Vector<float, 16> four;
  std::memcpy(&four, to, sizeof four);
  four += Vector<float, 16>{sums[0], sums[1], sums[2], sums[3]};
  std::memcpy(to, &four, sizeof four);
}

ROCD_INLINE void add_four_sums(const Doubles (&v)[4], double* to) {
  ROCD_UNROLL
  for (int i = 0; i < 4; ++i) to[i] += fold_sum<1>(v[i])[0];
}

// Exchanges the off-diagonal blocks of kSize lanes, then those of each larger size.
template <int kSize, class V, int kCount>
ROCD_INLINE void exchange_blocks(V (&rows)[kCount]) {
  if constexpr (kSize < kCount) {
    ROCD_UNROLL
    for (int r = 0; r < kCount; ++r) {
      if (r & kSize) continue;
      const V a = rows[r];
      const V b = rows[r + kSize];
      rows[r] = shuffle(a, b, [](int i) { return i & kSize ? kCount + i - kSize : i; });
      rows[r + kSize] = shuffle(a, b, [](int i) { return i & kSize ? kCount + i : i + kSize; });
    }
    exchange_blocks<2 * kSize>(rows);
  }
}

// Transposes each group of kGroupLanes rows.
template <class V>
ROCD_INLINE void transpose_groups(V* rows) {
  if constexpr (kGroupLanes<V> == 2) {
    const V low = zip<0>(rows[0], rows[1]);
    rows[1] = zip<1>(rows[0], rows[1]);
    rows[0] = low;
  } else {
    const V even[2] = {zip<0>(rows[0], rows[2]), zip<1>(rows[0], rows[2])};
    const V odd[2] = {zip<0>(rows[1], rows[3]), zip<1>(rows[1], rows[3])};
    rows[0] = zip<0>(even[0], odd[0]);
    rows[1] = zip<1>(even[0], odd[0]);
    rows[2] = zip<0>(even[1], odd[1]);
    rows[3] = zip<1>(even[1], odd[1]);
  }
}

template <class V, int kCount>
ROCD_INLINE void transpose(V (&rows)[kCount]) {
  static_assert(kCount == kLanesIn<V>);
  ROCD_UNROLL
  for (int first = 0; first < kCount; first += kGroupLanes<V>) transpose_groups(rows + first);
  exchange_blocks<kGroupLanes<V>>(rows);
}

// b, if a is NaN.
ROCD_INLINE Floats max_number(Floats a, Floats b) {
#ifdef __x86_64__
  return max(a, b);
#else
  return a > b ? a : b;
#endif
}

// `condition` is a comparison. AVX-512 keeps those in mask registers; elsewhere true is -1.
ROCD_INLINE Ints increment_where(Ints condition, Ints v) {
  if constexpr (kLanes == 16) return condition ? v + 1 : v;
  return v - condition;
}

ROCD_INLINE Floats abs(Floats v) {
  return std::bit_cast<Floats>(std::bit_cast<Ints>(v) & 0x7fffffff);
}

}  // namespace rocd::impl::cpu
