#include <array>

#include "cpu/pairs/products.hpp"

namespace rocd::impl::cpu {
namespace {

struct PairTile {
  int64_t a_row, a_step, b_step, c_row, steps, ahead;
  Update update;
  float gain;
};

enum Way { kPlain, kPrefetching, kKeepingSubnormals, kWays };

template <int kWay, int kRows, int kVectors>
void multiply_pair_tile(const Pair* a, const Pair* b, float* c, const PairTile& shape) {
  const auto [a_row, a_step, b_step, c_row, steps, ahead, update, gain] = shape;
  Floats sums[kRows][kVectors] = {};
  for (int64_t left = steps; left > 0; --left, a += a_step, b += b_step) {
    Words row[kVectors];
    ROCD_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (kWay == kPrefetching) prefetch(b + v * kLanes, ahead);
      row[v] = load_pairs(b + v * kLanes);
    }
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words factor = splat_pair(a + r * a_row);
      ROCD_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = add_products<kWay == kKeepingSubnormals>(factor, row[v], sums[r][v]);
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

constexpr int kShapes = kTileRows * kTileVectors;
constexpr auto kPairTiles = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{
      &multiply_pair_tile<kI / kShapes, kI % kShapes / kTileVectors + 1, kI % kTileVectors + 1>...};
}(std::make_integer_sequence<int, kWays * kShapes>{});

}  // namespace

void multiply_pairs(PairFactors a, Buffer<Pair> b, Buffer<float> c, int64_t rows, int64_t columns,
                    int64_t depth, Update update, bool keeps_subnormals, float gain,
                    int64_t ahead) {
  const PairTile shape{a.row_step,         a.depth_step, b.stride, c.stride,
                       ceil_div(depth, 2), ahead,        update,   gain};
  const Way way = keeps_subnormals ? kKeepingSubnormals : ahead != 0 ? kPrefetching : kPlain;
  for_each_register_tile<float>(rows, columns, [&](int64_t row, int64_t column, int64_t tile) {
    kPairTiles[int64_t{way} * kShapes + tile](a.data + row * a.row_step, b.data + column,
                                              c.row(row) + column, shape);
  });
}

}  // namespace rocd::impl::cpu
