#include <array>

#include "cpu/pairs/products.hpp"

namespace rocd::impl::cpu {
namespace {

struct PairTile {
  int64_t a_row, a_step, b_step, c_row, steps;
  Update update;
  float gain;
};

template <bool kKeepsSubnormals, int kRows, int kVectors, class Fetch>
ROCD_INLINE void sum_pair_tile(const Pair* a, const Pair* b, float* c, const PairTile& shape,
                               Fetch fetch) {
  const auto [a_row, a_step, b_step, c_row, steps, update, gain] = shape;
  Floats sums[kRows][kVectors] = {};
  for (int64_t left = steps; left > 0; --left, a += a_step, b += b_step) {
    fetch();
    Words row[kVectors];
    ROCD_UNROLL
    for (int v = 0; v < kVectors; ++v) row[v] = load_pairs(b + v * kLanes);
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words factor = splat_pair(a + r * a_row);
      ROCD_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = add_products<kKeepsSubnormals>(factor, row[v], sums[r][v]);
    }
  }
  ROCD_UNROLL
  for (int r = 0; r < kRows; ++r, c += c_row) {
    ROCD_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* to = c + v * kLanes;
      store(update == Update::kAdd ? mul_add(sums[r][v], splat(gain), load(to)) : sums[r][v] * gain,
            to);
    }
  }
}

template <bool kKeepsSubnormals, int kRows, int kVectors>
void multiply_pair_tile(const Pair* a, const Pair* b, float* c, const PairTile& shape) {
  sum_pair_tile<kKeepsSubnormals, kRows, kVectors>(a, b, c, shape, [] {});
}

template <bool kKeepsSubnormals>
constexpr auto kPairTiles = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{
      &multiply_pair_tile<kKeepsSubnormals, kI / kTileVectors + 1, kI % kTileVectors + 1>...};
}(std::make_integer_sequence<int, kTileRows * kTileVectors>{});

}  // namespace

void multiply_pairs(PairFactors a, Buffer<Pair> b, Buffer<float> c, int64_t rows, int64_t columns,
                    int64_t depth, Update update, bool keeps_subnormals, float gain) {
  const PairTile shape{a.row_step,         a.depth_step, b.stride, c.stride,
                       ceil_div(depth, 2), update,       gain};
  const auto& tiles = keeps_subnormals ? kPairTiles<true> : kPairTiles<false>;
  for_each_register_tile<float>(rows, columns, [&](int64_t row, int64_t column, int64_t tile) {
    tiles[tile](a.data + row * a.row_step, b.data + column, c.row(row) + column, shape);
  });
}

void multiply_whole_tile(Buffer<Pair> a, Buffer<Pair> b, Buffer<float> c, int64_t depth,
                         Update update, const Matrix& next) {
  TileFetcher fetcher(next, sizeof(Pair));
  sum_pair_tile<false, kTileRows, kTileVectors>(
      a.data, b.data, c.data, {a.stride, 1, b.stride, c.stride, ceil_div(depth, 2), update, 1},
      [&] { fetcher.step(); });
}

}  // namespace rocd::impl::cpu
