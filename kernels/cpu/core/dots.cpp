#include "cpu/core/dots.hpp"

#include <array>

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {
namespace {

constexpr int kDotRows = kRegisters == 32 ? 6 : 3;

// Bytes from the start of each row of w to prefetch at the first vector, and how much further at
// each next.
struct Lookahead {
  int64_t first, step;
};

// `depth` is read in whole vectors. A tile's rows of w are neighbours, or else are spread evenly
// over `columns`, a multiple of kDotColumns.
template <class T, int kRows, bool kSpread, class Real = RealOf<T>>
void dot_tiles(Buffer<Real> a, const Matrix& w, Buffer<Real> c, int64_t columns, int64_t depth,
               Lookahead lookahead) {
  const int64_t stride = w.row_stride, apart = kSpread ? columns / kDotColumns : 1;
  for (int64_t column = 0; column < (kSpread ? apart : columns);
       column += kSpread ? 1 : kDotColumns) {
    const int64_t width = kSpread ? kDotColumns : std::min<int64_t>(kDotColumns, columns - column);
    const T* lines[kDotColumns];
    ROCD_UNROLL
    for (int j = 0; j < kDotColumns; ++j) {
      lines[j] = static_cast<const T*>(w.data) + (column + (j < width ? j * apart : 0)) * stride;
    }
    Vector<Real> sums[kRows][kDotColumns] = {};
    int64_t ahead = lookahead.first;
    for (int64_t k = 0; k < depth; k += kLanesOf<Real>, ahead += lookahead.step) {
      Vector<Real> factors[kRows];
      ROCD_UNROLL
      for (int r = 0; r < kRows; ++r) factors[r] = load(a.row(r) + k);
      ROCD_UNROLL
      for (int j = 0; j < kDotColumns; ++j) {
        prefetch(lines[j], ahead);
        const Vector<Real> line = load_real(lines[j] + k);
        ROCD_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r][j] = mul_add(factors[r], line, sums[r][j]);
      }
    }
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (width < kDotColumns) [[unlikely]] {
        ROCD_UNROLL
        for (int j = 1; j < kDotColumns; ++j) sums[r][j] = j < width ? sums[r][j] : Vector<Real>{};
      }
      if constexpr (kSpread) {
        Real totals[kDotColumns] = {};
        add_four_sums(sums[r], totals);
        ROCD_UNROLL
        for (int j = 0; j < kDotColumns; ++j) c.row(r)[column + j * apart] += totals[j];
      } else {
        add_four_sums(sums[r], c.row(r) + column);
      }
    }
  }
}

template <class T, bool kSpread>
constexpr auto kDotTiles = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&dot_tiles<T, kI + 1, kSpread>...};
}(std::make_integer_sequence<int, kDotRows>{});

// Each pass over w takes some rows of a, and a share of the prefetching, so memory is never idle.
template <class Real>
void dot_block(Buffer<Real> a, const Stream& w, Buffer<Real> c, int64_t rows, int64_t columns,
               int64_t depth) {
  with_element<Real>(w.matrix.type, [&]<class T>(T) {
    const int64_t passes = ceil_div(rows, kDotRows);
    const int64_t step = ceil_div(kLanesOf<Real> * sizeof(T), passes);
    for (int64_t pass = 0, row = 0; pass < passes; ++pass) {
      const int64_t height = ceil_div(rows - row, passes - pass);
      kDotTiles<T, false>[height - 1](
          a.at(row, 0), w.matrix, c.at(row, 0), columns, depth,
          {w.ahead + pass * step * ceil_div(depth, kLanesOf<Real>), step});
      row += height;
    }
  });
}

// Short rows that are read side by side defeat the hardware's prefetcher, and halve the bandwidth.
// So where they follow each other in memory, w is read as kDotColumns long runs. Returns the
// columns that it has done.
template <class Real>
int64_t dot_runs(Buffer<Real> a, const Matrix& w, Buffer<Real> c, int64_t rows, int64_t columns,
                 int64_t depth) {
  constexpr int64_t kLeastRun = 8, kBytesAhead = 16 * kCacheLine;
  // Runs add up a long depth in another order, so there the threads' share must not choose them.
  const int64_t least = (depth > kDotDepth ? 1 : kLeastRun) * kDotColumns;
  if (rows < 1 || rows > kDotRows || rows * depth > kStagingElements || w.row_stride != depth ||
      w.column_stride != 1 || depth % kLanesOf<Real> != 0 || columns < least) {
    return 0;
  }
  const int64_t whole = round_down(columns, kDotColumns);
  with_element<Real>(w.type, [&]<class T>(T) {
    kDotTiles<T, true>[rows - 1](a, w, c, whole, depth, {kBytesAhead, kLanesOf<Real> * sizeof(T)});
  });
  return whole;
}

}  // namespace

template <class Real>
void add_dots(Buffer<Real> a, const Stream& w, Buffer<Real> c, int64_t rows, int64_t columns,
              int64_t depth, Real* staging) {
  const Buffer<Real> staged{staging, std::min(round_up(depth, kLanesOf<Real>), kDotDepth)};
  const int64_t step = round_down(kStagingElements / staged.stride, kDotColumns);
  const int64_t in_place = w.matrix.column_stride == 1 ? round_down(depth, kLanesOf<Real>) : 0;
  const int64_t done = dot_runs(a, w.matrix, c, rows, columns, depth);
  for (int64_t column = done; column < columns; column += step) {
    const int64_t width = std::min(step, columns - column);
    for (int64_t k = 0; k < depth;) {
      const int64_t count = std::min(kDotDepth, (k < in_place ? in_place : depth) - k);
      Stream block = w.at(column, k);
      if (k >= in_place) {
        load_block(block.matrix, width, count, staged);
        block = {staged.matrix()};
      }
      dot_block(a.at(0, k), block, c.at(0, column), rows, width, count);
      k += count;
    }
  }
}

template void add_dots(Buffer<float>, const Stream&, Buffer<float>, int64_t, int64_t, int64_t,
                       float*);
template void add_dots(Buffer<double>, const Stream&, Buffer<double>, int64_t, int64_t, int64_t,
                       double*);

}  // namespace rocd::impl::cpu
