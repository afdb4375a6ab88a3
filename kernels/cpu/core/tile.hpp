// The register-blocked outer-product kernel: elements of a are broadcast, and rows of b are
// vectors.
#pragma once

#include "cpu/core/matrix.hpp"

namespace rocd::impl::cpu {

// The accumulators take three quarters of the registers.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kRegisters / 8;
template <class Real>
inline constexpr int kPanelWidth = kTileVectors * kLanesOf<Real>;

enum class Update { kAssign, kAdd };

// c (rows, columns) = or += a (rows, depth) @ b (depth, columns). a is of type Real. Rows of b and
// c are used in whole vectors. Unless `ahead` is 0, what lies that many bytes on from b is
// prefetched.
template <class Real>
void multiply(const Matrix& a, Buffer<Real> b, Buffer<Real> c, int64_t rows, int64_t columns,
              int64_t depth, Update update, int64_t ahead = 0);

// The same for exactly one whole tile, while it prefetches as many rows of `next`, to the same
// depth.
template <class Real>
void multiply_whole_tile(Buffer<Real> a, Buffer<Real> b, Buffer<Real> c, int64_t depth,
                         Update update, const Matrix& next);

// Elements of scratch for `add_combinations` and `add_dots`.
inline constexpr int64_t kStagingElements = 4096;

// Rows of b that add_combinations reads side by side.
inline constexpr int64_t kSweepRows = 16;

// c += a @ b for a few rows of a and any b, which is read once, in place if its rows are
// contiguous.
template <class Real>
void add_combinations(Buffer<Real> a, const Stream& b, Buffer<Real> c, int64_t rows,
                      int64_t columns, int64_t depth, Real* staging);

}  // namespace rocd::impl::cpu
