// What the fused products share: the layout of x, and the walk over W.
#pragma once

#include "cpu/four_bit/codebook.hpp"
#include "cpu/gemm/product.hpp"

namespace rocd::impl::cpu {

// Rows of W that share each part of x while it is in the first-level cache.
inline constexpr int64_t kLines = kHasPairs ? 24 : 16;

// x as an arithmetic reads it: by pass, then by chunk, then by vector of the chunk, then by row.
template <class Arithmetic>
class Arranged {
 public:
  Arranged(const Product& p, int64_t most_pass_rows, Arena& arena)
      : rows_(p.m),
        height_(even_part(p.m, most_pass_rows, 1)),
        row_floats_(ceil_div(p.k, kChunkValues) * Arithmetic::kVectors * kLanes),
        data_(arena.take<float>(p.m * row_floats_)) {}

  int64_t passes() const { return ceil_div(rows_, height_); }
  Span rows_of(int64_t pass) const { return Span{0, rows_}.part(pass, height_); }
  float* data_of(int64_t pass) const { return data_ + pass * height_ * row_floats_; }

  // Calls arrange(chunk, its position in the row, to, stride) along a row, padded with zeros.
  template <class Arrange>
  void fill(const Product& p, int64_t row, Arrange arrange) const {
    const int64_t stride = rows_of(row / height_).size() * kLanes;
    float* to = data_of(row / height_) + row % height_ * kLanes;
    constexpr int64_t kPart = 512;
    for (int64_t first = 0; first < p.k; first += kPart) {
      const int64_t count = std::min(kPart, p.k - first);
      alignas(kCacheLine) float values[kPart];
      load_row(p.operand(p.a, 0).at(row, first), count, values);
      std::fill(values + count, values + round_up(count, kChunkValues), 0.0f);
      for (int64_t i = 0; i < count; i += kChunkValues, to += Arithmetic::kVectors * stride) {
        arrange(values + i, first + i, to, stride);
      }
    }
  }

 private:
  int64_t rows_, height_, row_floats_;
  float* data_;
};

// Neighbouring rows of W.
struct Lines {
  const Weights& weights;
  const uint8_t* bytes;
  const float* scales;
  int64_t count, k;

  int64_t blocks() const { return k >> weights.block_shift(); }
  // To prefetch. Whole lines, so that what is fetched belongs to the same part of the depth.
  int64_t bytes_ahead() const { return k > 0 ? round_up(kStreamBytesAhead, k / 2) : 0; }
  Lines only(int64_t line) const {
    return {weights, bytes + line * (k / 2), scales + line * blocks(), 1, k};
  }
};

struct Scratch {
  Buffer<float> sums;
  float* scales;
  float* largest_scales;
  float* spare;
};

// A method holds x, and adds its products with some lines to their sums. It may change the
// three sums that follow an item's last.
template <class Method>
void multiply_by(const Product& p, const uint8_t* bytes, Team& team) {
  constexpr double kCyclesToArrange = 4;
  constexpr int64_t kMostColumns = 256;
  const Method method(p, team.shared());
  team.run(p.m, team.workers_for(volume(p.m, p.k, kCyclesToArrange)),
           [&](int64_t row) { method.arrange(row); });

  const int64_t blocks = p.k >> p.weights->block_shift();
  const int64_t workers =
      team.workers_for(volume(p.m + kRowsPerDecode, p.n, p.k) / kMulAddsPerCycle);
  const int64_t width = even_part(ceil_div(p.n, workers), kMostColumns, kLines);
  const auto make_scratch = [&](Arena& arena) {
    return Scratch{take_buffer<float>(arena, p.m, width + 3),
                   arena.take<float>(kLines * blocks + kLanes), arena.take<float>(blocks + kLanes),
                   arena.take<float>(width)};
  };
  team.run(ceil_div(p.n, width), workers, make_scratch, [&](const Scratch& s, int64_t item) {
    const Span columns = Span{0, p.n}.part(item, width);
    clear_block(s.sums, p.m, columns.size());
    for (int64_t j = 0; j < columns.size(); j += kLines) {
      const Span lines = columns.part(j / kLines, kLines);
      const float* scales = p.weights->scales({lines.begin * blocks, lines.end * blocks}, s.scales);
      method.add({*p.weights, bytes + lines.begin * (p.k / 2), scales, lines.size(), p.k},
                 lines.begin, s.sums.at(0, j), s);
    }
    finish(p, 0, {0, p.m}, columns, s.sums, s.spare);
  });
}

}  // namespace rocd::impl::cpu
