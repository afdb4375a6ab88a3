#include "cpu/four_bit/fused.hpp"

#include <array>

#include "cpu/four_bit/codebook.hpp"
#include "cpu/four_bit/fixed_point.hpp"
#include "cpu/four_bit/fused_driver.hpp"
#include "cpu/four_bit/rounded.hpp"

namespace rocd::impl::cpu {
namespace {

// Rows of x in one pass. Each pass decodes W again.
constexpr int kPassRows = kRegisters / 4;

// An arithmetic multiplies a chunk of W by that chunk of some rows of x. This one rounds neither.
class FloatingPoint {
 public:
  // Vectors that a chunk of a row of x takes, and values of x that stay in the first-level cache.
  static constexpr int kVectors = kChunkVectors;
  static constexpr int64_t kCachedValues = 4096;

  explicit FloatingPoint(const Weights& weights) : book_(weights.codebook()) {}

  static void arrange(const float* chunk, float* to, int64_t stride) {
    ROCD_UNROLL
    for (int v = 0; v < kChunkVectors; ++v) {
      store(generate<Floats>([&](int lane) { return chunk[CodeTable::position(v, lane)]; }),
            to + v * stride);
    }
  }

  template <int kRows>
  ROCD_INLINE void add_chunk(const uint8_t* bytes, const float* x, Floats scales,
                             Floats (&sums)[kRows]) const {
    Floats unscaled[kRows];
    book_.decode_chunk(bytes, [&](int v, Floats values) {
      ROCD_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Floats factors = load(x + (v * kRows + r) * kLanes);
        unscaled[r] = v == 0 ? values * factors : mul_add(values, factors, unscaled[r]);
      }
    });
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r] = mul_add(unscaled[r], scales, sums[r]);
  }

  static float total(Floats sums) { return sum_of_lanes(sums); }

 private:
  CodeTable book_;
};

// The scales of the lanes of the chunk that starts at value `first` of a row.
template <bool kOneBlock>
ROCD_INLINE Floats scales_of_chunk(const float* scales, int64_t first, int shift) {
  scales += first >> shift;
  if constexpr (kOneBlock) return splat(*scales);
  if constexpr (kIsAvx2) return lane_numbers() < 4 ? splat(scales[0]) : splat(scales[1]);
  return permute(load(scales), lane_numbers() * kChunkVectors >> shift);
}

template <class Arithmetic, bool kOneBlock, int kRows>
void add_lines(const Lines& lines, const float* x, Buffer<float> out) {
  constexpr int64_t kDepth = Arithmetic::kCachedValues / std::bit_ceil<unsigned>(kRows);
  constexpr int64_t kStep = Arithmetic::kVectors * kRows * kLanes;
  const Arithmetic arithmetic(lines.weights);
  const int shift = lines.weights.block_shift();
  const int64_t k = lines.k;
  const int64_t ahead = lines.bytes_ahead();
  for (int64_t begin = 0; begin < k; begin += kDepth) {
    const int64_t end = std::min(begin + kDepth, k);
    for (int64_t line = 0; line < lines.count; ++line) {
      const float* scales = lines.only(line).scales;
      const uint8_t* bytes = lines.only(line).bytes + begin / 2;
      const float* factors = x + begin / kChunkValues * kStep;
      Floats sums[kRows] = {};
      int64_t i = begin;
      for (; i <= end - kChunkValues; i += kChunkValues, bytes += sizeof(Bytes), factors += kStep) {
        prefetch(bytes, ahead);
        arithmetic.add_chunk(bytes, factors, scales_of_chunk<kOneBlock>(scales, i, shift), sums);
      }
      if (!kOneBlock && i < end) {
        uint8_t tail[sizeof(Bytes)] = {};
        std::memcpy(tail, bytes, (end - i) / 2);
        const Ints in_row = lane_numbers() * kChunkVectors < static_cast<int32_t>(end - i);
        arithmetic.add_chunk(tail, factors,
                             in_row ? scales_of_chunk<false>(scales, i, shift) : Floats{}, sums);
      }
      ROCD_UNROLL
      for (int r = 0; r < kRows; ++r) out.row(r)[line] += arithmetic.total(sums[r]);
    }
  }
}

template <class Arithmetic, bool kOneBlock>
constexpr auto kAddLines = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&add_lines<Arithmetic, kOneBlock, kI + 1>...};
}(std::make_integer_sequence<int, kPassRows>{});

template <class Arithmetic>
void add_pass(const Lines& lines, const Arranged<Arithmetic>& x, int64_t pass, Buffer<float> sums) {
  // Only AVX2 gains from knowing: SSE2 and NEON's chunks are never longer than a block, and
  // AVX-512's permutation is as cheap as a broadcast.
  const bool one_block = kChunkValues >> lines.weights.block_shift() <= 1;
  const auto& kernels =
      one_block ? kAddLines<Arithmetic, kLanes <= 8> : kAddLines<Arithmetic, kLanes <= 4>;
  const Span rows = x.rows_of(pass);
  kernels[rows.size() - 1](lines, x.data_of(pass), sums.at(rows.begin, 0));
}

class Exact {
 public:
  Exact(const Product& p, Arena& arena, int64_t pass_rows = kPassRows)
      : p_(p), x_(p, pass_rows, arena) {}

  void arrange(int64_t row) const {
    x_.fill(p_, row, [](const float* chunk, int64_t, float* to, int64_t stride) {
      FloatingPoint::arrange(chunk, to, stride);
    });
  }

  void add(const Lines& lines, int64_t /*column*/, Buffer<float> sums, const Scratch&) const {
    for (int64_t pass = 0; pass < x_.passes(); ++pass) add_pass(lines, x_, pass, sums);
  }

  const Arranged<FloatingPoint>& x() const { return x_; }

 private:
  const Product& p_;
  Arranged<FloatingPoint> x_;
};

#if ROCD_HAS_FIXED_POINT
// Fixed point, with each sum that is in doubt computed again.
class Checked {
 public:
  Checked(const Product& p, Arena& arena)
      : p_(p),
        exact_(p, arena, 1),
        x_(p, kPassRows, arena),
        bounds_(take_buffer<float>(arena, 2 * p.m, (p.k >> p.weights->block_shift()) + kLanes)) {}

  void arrange(int64_t row) const {
    exact_.arrange(row);
    clear_block(bounds_.at(2 * row, 0), 2, bounds_.stride);
    const FixedPoint arithmetic(*p_.weights);
    x_.fill(p_, row, [&](const float* chunk, int64_t first, float* to, int64_t stride) {
      arithmetic.arrange(chunk, first, to, stride, bounds_of(row));
    });
  }

  void add(const Lines& lines, int64_t column, Buffer<float> sums, const Scratch& s) const {
    for (int64_t pass = 0; pass < x_.passes(); ++pass) add_pass(lines, x_, pass, sums);
    find_largest_scales(lines.scales, lines.count, lines.blocks(), s.largest_scales);
    float bias[kLines] = {};
    if (p_.c.data) load_row(p_.operand(p_.c, 0).at(0, column), lines.count, bias);
    for (int64_t row = 0; row < p_.m; ++row) {
      uint32_t doubtful = doubtful_sums(sums.row(row), bias, lines.count, bounds_of(row),
                                        lines.scales, s.largest_scales, lines.blocks());
      for (; doubtful != 0; doubtful &= doubtful - 1) {
        const int line = std::countr_zero(doubtful);
        sums.row(row)[line] = 0;
        add_pass(lines.only(line), exact_.x(), row, sums.at(0, line));
      }
    }
  }

 private:
  ErrorBounds bounds_of(int64_t row) const {
    return {bounds_.row(2 * row), bounds_.row(2 * row + 1)};
  }

  const Product& p_;
  Exact exact_;
  Arranged<FixedPoint> x_;
  Buffer<float> bounds_;
};
#endif

// With fewer rows, f32 is as fast.
bool rounds_weights(const Product& p, const Team& team) {
  return team.in_pairs() && p.m > 2 && int64_t{1} << p.weights->block_shift() >= kLeastRoundedBlock;
}

}  // namespace

int64_t most_fused_rows(const Product& product, const Team& team) {
  if (rounds_weights(product, team)) return kMostSkinnyRows;
  if (!kIsAvx2) return 2 * kPassRows;
  return product.type == ROCD_TYPE_BF16 ? 28 : 12;
}

void multiply_fused(const Product& product, const uint8_t* bytes, Team& team) {
#if ROCD_HAS_FIXED_POINT
  if (product.type == ROCD_TYPE_BF16) return multiply_by<Checked>(product, bytes, team);
#elif ROCD_HAS_PAIRS
  if (rounds_weights(product, team)) return multiply_rounded(product, bytes, team);
#endif
  multiply_by<Exact>(product, bytes, team);
}

}  // namespace rocd::impl::cpu
