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
template <int kRows, int kVectors, class T, class Real, class Fetch>
ROCD_INLINE void sum_tile(const Real* a, const T* b, Real* c, const Shape& shape, Fetch fetch) {
  constexpr int kStep = kLanesOf<Real>;
  const auto [a_row, a_step, b_step, c_row, depth, ahead, update] = shape;
  Vector<Real> sums[kRows][kVectors] = {};
  for (int64_t left = depth; left > 0; --left, a += a_step, b += b_step) {
    fetch(b, ahead);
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

template <class T, bool kStreams, int kRows, int kVectors, class Real = RealOf<T>>
void multiply_tile(const Real* a, const T* b, Real* c, const Shape& shape) {
  sum_tile<kRows, kVectors>(
      a, b, c, shape, [](const T* row, int64_t ahead) __attribute__((always_inline)) {
        constexpr int kBytes = kStreams ? kVectors * kLanesOf<Real> * sizeof(T) : 0;
        ROCD_UNROLL
        for (int byte = 0; byte < kBytes; byte += kCacheLine) prefetch(row, ahead + byte);
      });
}

template <class T, bool kStreams>
constexpr auto kTiles = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&multiply_tile<T, kStreams, kI / kTileVectors + 1, kI % kTileVectors + 1>...};
}(std::make_integer_sequence<int, kTileRows * kTileVectors>{});

template <bool kStreams, class T, class Real>
void multiply_tiles(const Real* a, const T* b, Real* c, int64_t rows, int64_t columns,
                    const Shape& shape) {
  for_each_register_tile<Real>(rows, columns, [&](int64_t row, int64_t column, int64_t tile) {
    kTiles<T, kStreams>[tile](a + row * shape.a_row, b + column, c + row * shape.c_row + column,
                              shape);
  });
}

}  // namespace

template <class Real>
void multiply(const Matrix& a, Buffer<Real> b, Buffer<Real> c, int64_t rows, int64_t columns,
              int64_t depth, Update update, int64_t ahead) {
  const Shape shape{a.row_stride, a.column_stride, b.stride, c.stride, depth, ahead, update};
  const auto tiles =
      ahead == 0 ? multiply_tiles<false, Real, Real> : multiply_tiles<true, Real, Real>;
  tiles(static_cast<const Real*>(a.data), b.data, c.data, rows, columns, shape);
}

template <class Real>
void multiply_whole_tile(Buffer<Real> a, Buffer<Real> b, Buffer<Real> c, int64_t depth,
                         Update update, const Matrix& next) {
  TileFetcher fetcher(next, type_bytes(next.type));
  sum_tile<kTileRows, kTileVectors>(a.data, b.data, c.data,
                                    {a.stride, 1, b.stride, c.stride, depth, 0, update},
                                    [&](const Real*, int64_t) { fetcher.step(); });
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
                       Update, int64_t);
template void multiply(const Matrix&, Buffer<double>, Buffer<double>, int64_t, int64_t, int64_t,
                       Update, int64_t);
template void multiply_whole_tile(Buffer<float>, Buffer<float>, Buffer<float>, int64_t, Update,
                                  const Matrix&);
template void multiply_whole_tile(Buffer<double>, Buffer<double>, Buffer<double>, int64_t, Update,
                                  const Matrix&);
template void add_combinations(Buffer<float>, const Stream&, Buffer<float>, int64_t, int64_t,
                               int64_t, float*);
template void add_combinations(Buffer<double>, const Stream&, Buffer<double>, int64_t, int64_t,
                               int64_t, double*);

}  // namespace rocd::impl::cpu
