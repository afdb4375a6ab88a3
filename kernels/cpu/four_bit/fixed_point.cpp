#include "cpu/four_bit/fixed_point.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "common/codebooks.hpp"

namespace rocd::impl::cpu {
namespace {

// Units are stored this much too large, so that one times a scale underflows no sooner than f32
// arithmetic would.
constexpr float kUnitBias = 0x1p24f;

struct IntegerCodes {
  uint8_t low_bytes[16], high_bytes[16];
  float unit, error = 0;

  constexpr explicit IntegerCodes(const Codebook& book)
      : low_bytes(), high_bytes(), unit(static_cast<float>(1 / book.integer_one)) {
    const double one = book.integer_one;
    for (int code = 0; code < 16; ++code) {
      const double exact = book.values[code] * one;
      const auto nearest = static_cast<int>(exact < 0 ? exact - 0.5 : exact + 0.5);
      low_bytes[code] = nearest & 0xff;
      high_bytes[code] = nearest >> 8 & 0xff;
      error = std::max(error, static_cast<float>(std::max(exact - nearest, nearest - exact) / one));
    }
  }
};

constexpr auto kIntegerCodes = []<int... kRow>(std::integer_sequence<int, kRow...>) {
  return std::array{IntegerCodes(kCodebooks[kRow])...};
}(std::make_integer_sequence<int, kCodebookCount>());

// The error of a sum, given one kind of ErrorBounds. Reads up to a vector past the blocks.
float worst_error(const float* bounds, const float* scales, int64_t blocks) {
  const auto terms = [&](int64_t i) { return load(bounds + i) * abs(load(scales + i)); };
  const int64_t whole = round_down(blocks, kLanes);
  Floats sums = lane_numbers() < static_cast<int32_t>(blocks - whole) ? terms(whole) : Floats{};
  for (int64_t i = 0; i < whole; i += kLanes) sums += terms(i);
  return sum_of_lanes(sums);
}

}  // namespace

FixedPoint::FixedPoint(const Weights& weights) : block_shift_(weights.block_shift()) {
  const IntegerCodes& codes = kIntegerCodes[weights.format() - 1];
  low_bytes_ = load_in_each_group(codes.low_bytes);
  high_bytes_ = load_in_each_group(codes.high_bytes);
  code_unit_ = codes.unit / kUnitBias;
  code_error_ = codes.error;
}

void FixedPoint::arrange(const float* chunk, int64_t first, float* to, int64_t stride,
                         ErrorBounds bounds) const {
  // Lane l of group g of values[4h + j] is value 32g + 16h + 4l + j.
  Floats values[kChunkVectors];
  ROCD_UNROLL
  for (int v = 0; v < kChunkVectors; ++v)
    values[v] = _mm256_loadu2_m128(chunk + 32 + 4 * v, chunk + 4 * v);
  transpose_groups(values);
  transpose_groups(values + 4);
  Floats sum{}, largest{};
  ROCD_UNROLL
  for (const Floats v : values) {
    sum += abs(v);
    largest = max(largest, abs(v));
  }
  // In these units each value is below 2^15 and their sum below 2^16, so no product overflows.
  const Floats extent = max(max(sum, 2.0f * largest), splat(0x1p-111f));
  const Floats unit = std::bit_cast<Floats>(std::bit_cast<Ints>(extent) & 0x7f800000) * 0x1p-15f;
  const Floats per_unit = 1.0f / unit;
  Floats lost{};  // NaN, if a value is not finite.
  const auto to_integers = [&](Floats v) {
    const auto nearest = std::bit_cast<Ints>(_mm256_cvtps_epi32(v * per_unit));
    lost += abs(v - __builtin_convertvector(nearest, Floats) * unit);
    return std::bit_cast<Words>(nearest);
  };
  ROCD_UNROLL
  for (int v = 0; v < kProducts; ++v) {
    // add_chunk takes the high nibbles, which are the even values, and then the low ones.
    const Floats* pair = values + v % 2 * 4 + v / 2;
    const Words lower = to_integers(pair[0]) & 0xffff;
    store(std::bit_cast<Floats>(to_integers(pair[2]) << 16 | lower), to + v * stride);
  }
  store(unit * kUnitBias, to + kProducts * stride);

  const Floats from_codes = (sum + lost) * code_error_;
  ROCD_UNROLL
  for (int lane = 0; lane < kLanes; lane += 4) {
    const auto of_group = [&](Floats v) {
      return v[lane] + v[lane + 1] + v[lane + 2] + v[lane + 3];
    };
    const int64_t block = (first + lane * kChunkVectors) >> block_shift_;
    bounds.from_x[block] += of_group(lost);
    bounds.from_codes[block] += of_group(from_codes);
  }
}

void find_largest_scales(const float* scales, int64_t lines, int64_t blocks, float* to) {
  for (int64_t block = 0; block < blocks; block += kLanes) {
    Ints largest{};  // As integers, magnitudes keep their order and NaN is above them all.
    const float* column = scales + block;
    ROCD_UNROLL
    for (int64_t line = 0; line < lines; ++line, column += blocks) {
      const auto magnitude = std::bit_cast<Ints>(abs(load(column)));
      largest = magnitude > largest ? magnitude : largest;
    }
    store(std::bit_cast<Floats>(largest), to + block);
  }
}

uint32_t doubtful_sums(const float* sums, const float* bias, int64_t count, ErrorBounds bounds,
                       const float* scales, const float* largest_scales, int64_t blocks) {
  constexpr float kRoundoff = 0x1p-8f;  // What rounding to bf16 may cost.
  const float from_x = worst_error(bounds.from_x, largest_scales, blocks);
  const float from_codes = worst_error(bounds.from_codes, largest_scales, blocks);
  uint32_t doubtful = 0;
  float largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float result = std::abs(sums[i] + bias[i]);
    const bool is_accurate =
        from_x <= kRoundoff * result ||
        worst_error(bounds.from_x, scales + i * blocks, blocks) <= kRoundoff * result;
    if (is_accurate && result <= std::numeric_limits<float>::max()) {
      largest = std::max(largest, result);
    } else {
      doubtful |= 1U << i;
    }
  }
  return from_x + from_codes <= kRoundoff * largest ? doubtful : (1U << count) - 1;
}

}  // namespace rocd::impl::cpu
