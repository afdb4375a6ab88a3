// Lays operands out as pairs. Rows are written in whole vectors, and what is missing is zero.
#pragma once

#include "cpu/core/matrix.hpp"
#include "cpu/pairs/pair.hpp"

namespace rocd::impl::cpu {

// From bf16 with any strides. Both return the least exponent.
// to (rows, columns / 2)
int pair_columns(const Matrix& from, int64_t rows, int64_t columns, Buffer<Pair> to);
// to (rows / 2, columns)
int pair_rows(const Matrix& from, int64_t rows, int64_t columns, Buffer<Pair> to);

// The same from f32, which is rounded. `least` is its least exponent.
void round_columns(Buffer<float> from, int64_t rows, int64_t columns, int least, Buffer<Pair> to);
void round_rows(Buffer<float> from, int64_t rows, int64_t columns, int least, Buffer<Pair> to);

// Of bf16 with contiguous rows.
int least_exponent(const Matrix& values, int64_t rows, int64_t columns);
// Reads whole vectors.
int least_exponent(Buffer<float> values, int64_t rows, int64_t columns);

inline Matrix as_bf16(Buffer<Pair> pairs) {
  return {pairs.data, 2 * pairs.stride, 1, ROCD_TYPE_BF16};
}

}  // namespace rocd::impl::cpu
