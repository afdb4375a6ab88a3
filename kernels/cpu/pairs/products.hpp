// The kernels of core/tile.hpp and core/dots.hpp, on pairs. `depth` counts bf16, and sums are f32.
#pragma once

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
                    int64_t depth, Update update, bool keeps_subnormals, float gain = 1);

// For operands that cannot underflow.
void multiply_whole_tile(Buffer<Pair> a, Buffer<Pair> b, Buffer<float> c, int64_t depth,
                         Update update, const Matrix& next);

// As add_dots. a has its columns paired, and w is bf16 with contiguous rows.
void add_pair_dots(Buffer<Pair> a, int least_a, const Stream& w, Buffer<float> c, int64_t rows,
                   int64_t columns, int64_t depth);

}  // namespace rocd::impl::cpu
