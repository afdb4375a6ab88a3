// The inner-product kernel: both operands are vectors along the summed dimension, so neither needs
// transposing.
#pragma once

#include "cpu/core/tile.hpp"

namespace rocd::impl::cpu {

inline constexpr int kDotColumns = 4;
// kDotColumns rows of this depth stay in the first-level cache.
inline constexpr int64_t kDotDepth = kStagingElements / kDotColumns;

// c (rows, columns) += a (rows, depth) @ transpose of w (columns, depth), for a few rows of a,
// which are padded with zeros. w is read once, in place if its rows are contiguous. Up to
// kDotColumns - 1 further elements of each row of c are rewritten with the values they have.
template <class Real>
void add_dots(Buffer<Real> a, const Stream& w, Buffer<Real> c, int64_t rows, int64_t columns,
              int64_t depth, Real* staging);

}  // namespace rocd::impl::cpu
