#include <array>

#include "cpu/pairs/products.hpp"

namespace rocd::impl::cpu {
namespace {

constexpr int kPairDotRows = 6;
// Values of each row of w that stay in the first-level cache, while a pass's rows of a go through.
constexpr int64_t kPairDotDepth = 1024;

// Up to kDotColumns rows of w, and what to prefetch while they are read.
struct DotLines {
  const BF16* lines[kDotColumns];
  int64_t width, depth;
  int64_t ahead, ahead_step;
};

enum DotWay { kTrusting, kChecking, kExact, kDotWays };

// Returns the least exponent of w if it is checking. It then adds nothing where that is too small.
template <int kWay, int kRows>
int add_pair_dot_tile(Buffer<Pair> a, int least_a, const DotLines& w, Buffer<float> c) {
  Floats sums[kRows][kDotColumns] = {};
  LeastExponent<uint16_t> least;
  const auto add_step = [&](int64_t k, auto read) __attribute__((always_inline)) {
    Words lines[kDotColumns];
    ROCD_UNROLL
    for (int j = 0; j < kDotColumns; ++j) {
      lines[j] = read(w.lines[j] + k);
      if (kWay == kChecking) least.add(lines[j]);
    }
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words factors = in_register(load_pairs(a.row(r) + k / 2));
      ROCD_UNROLL
      for (int j = 0; j < kDotColumns; ++j)
        sums[r][j] = add_products<kWay == kExact>(factors, lines[j], sums[r][j]);
    }
  };
  const int64_t whole = round_down(w.depth, 2 * kLanes), ahead_step = w.ahead_step;
  for (int64_t k = 0, ahead = w.ahead; k < whole; k += 2 * kLanes, ahead += ahead_step) {
    ROCD_UNROLL
    for (int j = 0; j < kDotColumns; ++j) prefetch(w.lines[j], ahead);
    add_step(k, [](const BF16* from) { return load_pairs(from); });
  }
  if (whole < w.depth) {
    add_step(whole, [&](const BF16* from) { return load_pairs(from, w.depth - whole); });
  }
  const int least_w = kWay == kChecking ? least.value() : kNoExponent;
  if (kWay == kChecking && may_underflow(least_a, least_w)) return least_w;
  ROCD_UNROLL
  for (int r = 0; r < kRows; ++r) {
    if (w.width < kDotColumns) [[unlikely]] {
      ROCD_UNROLL
      for (int j = 1; j < kDotColumns; ++j) sums[r][j] = j < w.width ? sums[r][j] : Floats{};
    }
    add_four_sums(sums[r], c.row(r));
  }
  return least_w;
}

constexpr auto kPairDotTiles = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&add_pair_dot_tile<kI / kPairDotRows, kI % kPairDotRows + 1>...};
}(std::make_integer_sequence<int, kDotWays * kPairDotRows>{});

// Each pass over the lines takes some rows of a, and a share of the prefetching.
void add_pair_dot_lines(Buffer<Pair> a, int least_a, DotLines w, Buffer<float> c, int64_t rows) {
  const int64_t passes = ceil_div(rows, kPairDotRows);
  w.ahead_step = ceil_div(kCacheLine, passes);
  int least_w = kNoExponent;
  for (int64_t left = passes, row = 0; left > 0; --left) {
    const int64_t height = (rows - row) / left;
    const auto run = [&](DotWay way) {
      return kPairDotTiles[int64_t{way} * kPairDotRows + height - 1](a.at(row, 0), least_a, w,
                                                                     c.at(row, 0));
    };
    const bool checks = row == 0;
    if (checks) least_w = run(kChecking);
    if (may_underflow(least_a, least_w)) {
      run(kExact);
    } else if (!checks) {
      run(kTrusting);
    }
    w.ahead += w.ahead_step * ceil_div(w.depth, 2 * kLanes);
    row += height;
  }
}

}  // namespace

void add_pair_dots(Buffer<Pair> a, int least_a, const Stream& w, Buffer<float> c, int64_t rows,
                   int64_t columns, int64_t depth) {
  for (int64_t column = 0; column < columns; column += kDotColumns) {
    for (int64_t k = 0; k < depth; k += kPairDotDepth) {
      // The next part of these lines, and after their last the first part of others.
      const bool is_last = k + kPairDotDepth >= depth;
      DotLines lines{.width = std::min<int64_t>(kDotColumns, columns - column),
                     .depth = std::min(kPairDotDepth, depth - k),
                     .ahead = is_last ? w.ahead - 2 * k : 2 * kPairDotDepth};
      for (int j = 0; j < kDotColumns; ++j) {
        lines.lines[j] =
            static_cast<const BF16*>(w.matrix.at(column + (j < lines.width ? j : 0), k).data);
      }
      add_pair_dot_lines(a.at(0, k / 2), least_a, lines, c.at(0, column), rows);
    }
  }
}

}  // namespace rocd::impl::cpu
