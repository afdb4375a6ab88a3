// The kernels of core/tile.hpp and core/dots.hpp, on pairs. `depth` counts bf16, and sums are f32.
#pragma once

#include <optional>

#include "cpu/core/dots.hpp"
#include "cpu/pairs/packing.hpp"

namespace rocd::impl::cpu {

// Pairs that are broadcast, with the steps from one row, and from one pair of a row, to the next.
struct PairFactors {
  const Pair* data;
  int64_t row_step, depth_step;
};

// c (rows, columns) = or += gain * a (rows, depth) @ b (depth, columns). b has its rows paired.
void multiply_pairs(PairFactors a, Buffer<Pair> b, Buffer<float> c, int64_t rows, int64_t columns,
                    int64_t depth, Update update, bool keeps_subnormals, float gain = 1,
                    int64_t ahead = 0);

// Values of each row of w that add_pair_dots keeps in the first-level cache.
inline constexpr int64_t kPairDotDepth = 2 * kDotDepth;

// As add_dots. a has its columns paired, and w is bf16 with contiguous rows. Without `least_w`,
// it is found on the way.
void add_pair_dots(Buffer<Pair> a, int least_a, const Stream& w, std::optional<int> least_w,
                   Buffer<float> c, int64_t rows, int64_t columns, int64_t depth);

}  // namespace rocd::impl::cpu
