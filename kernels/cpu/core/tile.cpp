#include "cpu/core/tile.hpp"

#include <array>

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {
namespace {

struct Shape {
  int64_t a_row, a_step, b_step, c_row, depth, ahead;
  Update update;
};

// Summing from zero and adding to c afterwards keeps the rounding error of a long sum small.
template <class T, bool kStreams, int kRows, int kVectors, class Real = RealOf<T>>
void multiply_tile(const Real* a, const T* b, Real* c, const Shape& shape) {
  constexpr int kStep = kLanesOf<Real>;
  const auto [a_row, a_step, b_step, c_row, depth, ahead, update] = shape;
  Vector<Real> sums[kRows][kVectors] = {};
  for (int64_t left = depth; left > 0; --left, a += a_step, b += b_step) {
    if constexpr (kStreams) {
      ROCD_UNROLL
      for (int byte = 0; byte < kVectors * kStep * int{sizeof(T)}; byte += kCacheLine)
        prefetch(b, ahead + byte);
    }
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

template <class T, bool kStreams>
constexpr auto kTiles = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&multiply_tile<T, kStreams, kI / kTileVectors + 1, kI % kTileVectors + 1>...};
}(std::make_integer_sequence<int, kTileRows * kTileVectors>{});

template <bool kStreams, class T, class Real>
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
      kTiles<T, kStreams>[(height - 1) * kTileVectors + vectors - 1](
          a + row * shape.a_row, b + column, c + row * shape.c_row + column, shape);
      row += height;
    }
  }
}

}  // namespace

template <class Real>
void multiply(const Matrix& a, Buffer<Real> b, Buffer<Real> c, int64_t rows, int64_t columns,
              int64_t depth, Update update) {
  multiply_tiles<false>(static_cast<const Real*>(a.data), b.data, c.data, rows, columns,
                        {a.row_stride, a.column_stride, b.stride, c.stride, depth, 0, update});
}

template <class Real>
void add_combinations(Buffer<Real> a, const Stream& b, Buffer<Real> c, int64_t rows,
                      int64_t columns, int64_t depth, Real* staging) {
  const Buffer<Real> staged{staging, kStagingElements / kSweepRows};
  const int64_t in_place = b.matrix.column_stride == 1 ? round_down(columns, kLanesOf<Real>) : 0;
  for (int64_t k = 0; k < depth; k += kSweepRows) {
    const int64_t count = std::min(kSweepRows, depth - k);
    const Matrix sweep = b.matrix.at(k, 0);
    with_element<Real>(sweep.type, [&]<class T>(T) {
      multiply_tiles<true>(a.data + k, static_cast<const T*>(sweep.data), c.data, rows, in_place,
                           {a.stride, 1, sweep.row_stride, c.stride, count, b.ahead, Update::kAdd});
    });
    for (int64_t column = in_place; column < columns; column += staged.stride) {
      const int64_t width = std::min(staged.stride, columns - column);
      load_block(sweep.at(0, column), count, width, staged);
      multiply(a.at(0, k).matrix(), staged, c.at(0, column), rows, width, count, Update::kAdd);
    }
  }
}

template void multiply(const Matrix&, Buffer<float>, Buffer<float>, int64_t, int64_t, int64_t,
                       Update);
template void multiply(const Matrix&, Buffer<double>, Buffer<double>, int64_t, int64_t, int64_t,
                       Update);
template void add_combinations(Buffer<float>, const Stream&, Buffer<float>, int64_t, int64_t,
                               int64_t, float*);
template void add_combinations(Buffer<double>, const Stream&, Buffer<double>, int64_t, int64_t,
                               int64_t, double*);

}  // namespace rocd::impl::cpu
