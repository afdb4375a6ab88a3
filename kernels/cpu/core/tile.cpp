#include "cpu/core/tile.hpp"

#include <array>

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {
namespace {

struct Shape {
  int64_t a_row, a_step, b_step, c_row, depth;
  Update update;
};

// Summing from zero and adding to c afterwards keeps the rounding error of a long sum small.
template <class T, int kRows, int kVectors, class Real = RealOf<T>>
void multiply_tile(const Real* a, const T* b, Real* c, const Shape& shape) {
  constexpr int kStep = kLanesOf<Real>;
  const auto [a_row, a_step, b_step, c_row, depth, update] = shape;
  Vector<Real> sums[kRows][kVectors] = {};
  for (int64_t left = depth; left > 0; --left, a += a_step, b += b_step) {
    Vector<Real> row[kVectors];
    ROCD_UNROLL
    for (int v = 0; v < kVectors; ++v) row[v] = load_real(b + v * kStep);
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector<Real> factor = splat(a[r * a_row]);
      ROCD_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = mul_add(factor, row[v], sums[r][v]);
    }
  }
  ROCD_UNROLL
  for (int r = 0; r < kRows; ++r, c += c_row) {
    ROCD_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Real* to = c + v * kStep;
      store(update == Update::kAdd ? sums[r][v] + load(to) : sums[r][v], to);
    }
  }
}

template <class T>
constexpr auto kTiles = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&multiply_tile<T, kI / kTileVectors + 1, kI % kTileVectors + 1>...};
}(std::make_integer_sequence<int, kTileRows * kTileVectors>{});

template <class T, class Real>
void multiply_tiles(const Real* a, const T* b, Real* c, int64_t rows, int64_t columns,
                    const Shape& shape) {
  for (int64_t column = 0; column < columns; column += kPanelWidth<Real>) {
    const int64_t vectors =
        std::min<int64_t>(kTileVectors, ceil_div(columns - column, kLanesOf<Real>));
    for (int64_t row = 0; row < rows;) {
      // The last two tiles share their rows evenly, as a very low one cannot hide latency.
      const int64_t left = rows - row;
      const int64_t height =
          left <= kTileRows ? left : std::min<int64_t>(kTileRows, (left + 1) / 2);
      kTiles<T>[(height - 1) * kTileVectors + vectors - 1](a + row * shape.a_row, b + column,
                                                           c + row * shape.c_row + column, shape);
      row += height;
    }
  }
}

}  // namespace

template <class Real>
void multiply(const Matrix& a, const Matrix& b, Buffer<Real> c, int64_t rows, int64_t columns,
              int64_t depth, Update update) {
  const Shape shape{a.row_stride, a.column_stride, b.row_stride, c.stride, depth, update};
  with_element<Real>(b.type, [&]<class T>(T) {
    multiply_tiles(static_cast<const Real*>(a.data), static_cast<const T*>(b.data), c.data, rows,
                   columns, shape);
  });
}

template <class Real>
void add_combinations(Buffer<Real> a, const Matrix& b, Buffer<Real> c, int64_t rows,
                      int64_t columns, int64_t depth, Real* staging) {
  // Few enough rows of b for the hardware to prefetch each as a stream.
  constexpr int64_t kSweep = 16;
  const Buffer<Real> staged{staging, kStagingElements / kSweep};
  const int64_t in_place = b.column_stride == 1 ? round_down(columns, kLanesOf<Real>) : 0;
  for (int64_t k = 0; k < depth; k += kSweep) {
    const int64_t count = std::min(kSweep, depth - k);
    const Matrix factors = a.at(0, k).matrix();
    multiply(factors, b.at(k, 0), c, rows, in_place, count, Update::kAdd);
    for (int64_t column = in_place; column < columns; column += staged.stride) {
      const int64_t width = std::min(staged.stride, columns - column);
      load_block(b.at(k, column), count, width, staged);
      multiply(factors, staged.matrix(), c.at(0, column), rows, width, count, Update::kAdd);
    }
  }
}

template void multiply(const Matrix&, const Matrix&, Buffer<float>, int64_t, int64_t, int64_t,
                       Update);
template void multiply(const Matrix&, const Matrix&, Buffer<double>, int64_t, int64_t, int64_t,
                       Update);
template void add_combinations(Buffer<float>, const Matrix&, Buffer<float>, int64_t, int64_t,
                               int64_t, float*);
template void add_combinations(Buffer<double>, const Matrix&, Buffer<double>, int64_t, int64_t,
                               int64_t, double*);

}  // namespace rocd::impl::cpu
