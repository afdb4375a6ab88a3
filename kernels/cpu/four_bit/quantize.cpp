// Follows bitsandbytes' GPU kernels: multiply by the reciprocal of absmax, and compare strictly.
#include "common/codebooks.hpp"
#include "cpu/four_bit/values.hpp"
#include "cpu/four_bit/weights.hpp"
#include "cpu/operations.hpp"
#include "cpu/vector/vector.hpp"

namespace rocd::impl::cpu {
namespace {

// How many of the ascending thresholds each lane exceeds. NaN exceeds none.
template <int kCount>
ROCD_INLINE Ints count_exceeded(Floats x, const float (&thresholds)[kCount]) {
  Ints count{};
  if constexpr (2 * kLanes > kCount) {
    // A binary search, in which the bits found so far select the next threshold.
    count = -(x > thresholds[kCount / 2]);
    ROCD_UNROLL
    for (int step = (kCount + 1) / 4; step > 0; step /= 2) {
      const auto level = generate<Floats>(
          [&](int i) { return thresholds[std::min((2 * i + 1) * step, kCount) - 1]; });
      const Ints doubled = count + count;
      count = x > permute(level, count) ? doubled + 1 : doubled;
    }
  } else {
    ROCD_UNROLL
    for (const float threshold : thresholds) count -= x > threshold;
  }
  return count;
}

ROCD_INLINE Ints encode_nf4(Floats x) { return count_exceeded(x, codebooks::kNf4Thresholds); }

ROCD_INLINE Ints encode_fp4(Floats x) {
  constexpr int32_t kCodes = [] {
    int32_t nibbles = 0;
    for (int i = 0; i < 8; ++i) nibbles |= codebooks::kFp4CodeByMagnitude[i] << 4 * i;
    return nibbles;
  }();
  const Ints rank = count_exceeded(abs(x), codebooks::kFp4Thresholds);
  return (splat(kCodes) >> 4 * rank & 7) | ((x < 0.0f) & 8);
}

// Skips NaN.
float largest_magnitude(const float* values, int64_t count) {
  Floats largest{};
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats magnitude = abs(load(values + i));
    largest = magnitude > largest ? magnitude : largest;
  }
  return max_of_lanes(largest);
}

struct Scratch {
  float* values;
  float* factors;
  uint8_t* bytes;
};

template <Ints (*kEncode)(Floats)>
void encode(Scratch s, int64_t count, int block_shift) {
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const float factor = s.factors[i >> block_shift];
    const Ints first = kEncode(load(s.values + i) * factor);
    const Ints second = kEncode(load(s.values + i + kLanes) * factor);
    const Ints even = shuffle(first, second, [](int lane) { return 2 * lane; });
    const Ints odd = shuffle(first, second, [](int lane) { return 2 * lane + 1; });
    store_narrowed(even << 4 | odd, s.bytes + i / 2);
  }
}

void quantize_part(const rocd_convert_4bit_problem& problem, rocd_type type, Scratch s,
                   Span values) {
  const rocd_packed_4bit& out = problem.weights;
  const int shift = Weights(out).block_shift();
  for_each_run(problem, type, values, [&](const Matrix& run, int64_t offset, int64_t count) {
    load_row(run, count, s.values + offset);
  });
  const int64_t blocks = ceil_div(values.size(), out.blocksize);
  std::fill(s.values + values.size(), s.values + (blocks << shift), 0.0f);

  float* absmax =
      static_cast<float*>(out.absmax.data) + (values.begin >> shift) * out.absmax.stride;
  for (int64_t block = 0; block < blocks; ++block) {
    const float largest = largest_magnitude(s.values + (block << shift), out.blocksize);
    absmax[block * out.absmax.stride] = largest;
    s.factors[block] = largest == 0 ? 0 : 1 / largest;
  }

  (out.format == ROCD_FORMAT_NF4 ? encode<encode_nf4> : encode<encode_fp4>)(s, values.size(),
                                                                            shift);
  const int64_t stride = out.packed.stride;
  const int64_t bytes = ceil_div(values.size(), 2);
  uint8_t* packed = static_cast<uint8_t*>(out.packed.data) + values.begin / 2 * stride;
  if (stride == 1) {
    std::memcpy(packed, s.bytes, bytes);
  } else {
    for (int64_t i = 0; i < bytes; ++i) packed[i * stride] = s.bytes[i];
  }
}

}  // namespace

void quantize_4bit(const rocd_convert_4bit_problem& problem, rocd_type type, Team& team) {
  const auto make_scratch = [](Arena& arena) {
    return Scratch{arena.take<float>(kConvertValues + kLanes),
                   arena.take<float>(kConvertValues / kLeastBlocksize),
                   arena.take<uint8_t>(kConvertValues / 2)};
  };
  convert_in_parts(problem.weights.count, team, make_scratch, [&](Scratch scratch, Span values) {
    quantize_part(problem, type, scratch, values);
  });
}

}  // namespace rocd::impl::cpu
