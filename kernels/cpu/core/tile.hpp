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

// Calls visit(row, column, shape) for each register tile of a block. `shape` counts through the
// heights and, within each, the widths in vectors.
template <class Real, class Visit>
ROCD_INLINE void for_each_register_tile(int64_t rows, int64_t columns, Visit visit) {
  for (int64_t column = 0; column < columns; column += kPanelWidth<Real>) {
    const int64_t vectors =
        std::min<int64_t>(kTileVectors, ceil_div(columns - column, kLanesOf<Real>));
    for (int64_t row = 0; row < rows;) {
      // The last two tiles share their rows evenly, as a very low one cannot hide latency.
      const int64_t left = rows - row;
      const int64_t height =
          left <= kTileRows ? left : std::min<int64_t>(kTileRows, (left + 1) / 2);
      visit(row, column, (height - 1) * kTileVectors + vectors - 1);
      row += height;
    }
  }
}

// c (rows, columns) = or += a (rows, depth) @ b (depth, columns). a is of type Real. Rows of b and
// c are used in whole vectors. Unless `ahead` is 0, what lies that many bytes on from b is
// prefetched.
template <class Real>
void multiply(const Matrix& a, Buffer<Real> b, Buffer<Real> c, int64_t rows, int64_t columns,
              int64_t depth, Update update, int64_t ahead = 0);

// Prefetches a tile's rows of a matrix, moving `step_bytes` along them at each step.
class TileFetcher {
 public:
  TileFetcher(const Matrix& rows, int64_t step_bytes) : column_(rows.data), size_(step_bytes) {
    // Each step fetches from one of the rows, which all have their turn within eight steps.
    constexpr int64_t kTurns[] = {0, 1, 2, 0, 3, 4, 5, 3};
    for (int i = 0; i < 8; ++i) offsets_[i] = kTurns[i] * rows.row_stride * type_bytes(rows.type);
  }

  ROCD_INLINE void step() {
    prefetch(column_, offsets_[steps_++ & 7]);
    column_ = displaced(column_, size_);
  }

 private:
  const void* column_;
  int64_t size_, steps_ = 0;
  int64_t offsets_[8];
};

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
