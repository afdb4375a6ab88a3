// Follows bitsandbytes' GPU kernels: multiply by the reciprocal of absmax, and compare strictly.
#include "common/codebooks.hpp"
#include "cpu/four_bit/values.hpp"
#include "cpu/four_bit/weights.hpp"
#include "cpu/operations.hpp"
#include "cpu/vector/elements.hpp"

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

struct Scratch {
  float* values;
  float* absmax;
  float* factors;
  uint8_t* bytes;
};

// Skips NaN.
template <class T>
void find_absmax(const T* values, int64_t blocks, int64_t blocksize, float* absmax) {
  for (int64_t block = 0; block < blocks; block += 4) {
    Floats largest[4] = {};
    for (int64_t i = 0; i < blocksize; i += kLanes) {
      ROCD_UNROLL
      for (int b = 0; b < 4; ++b) {
        const Floats magnitude =
            abs(load_real(values + std::min(block + b, blocks - 1) * blocksize + i));
        largest[b] = max_number(magnitude, largest[b]);
      }
    }
    store(fold_four(largest, [](Floats a, Floats b) { return max(a, b); }), absmax + block);
  }
}

template <Ints (*kEncode)(Floats), class T>
void encode(const T* values, int64_t count, int block_shift, Scratch s) {
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const float factor = s.factors[i >> block_shift];
    const auto codes_at = [&](int64_t index) {
      prefetch(values + index, kConvertValues * sizeof(T));
      return kEncode(load_real(values + index) * factor);
    };
    const Ints first = codes_at(i);
    const Ints second = codes_at(i + kLanes);
    const Ints even = shuffle(first, second, [](int lane) { return 2 * lane; });
    const Ints odd = shuffle(first, second, [](int lane) { return 2 * lane + 1; });
    store_narrowed(even << 4 | odd, s.bytes + (i >> 1));
  }
}

// From whole blocks of contiguous values into `s`.
void quantize_blocks(const rocd_packed_4bit& out, const Matrix& source, int64_t blocks, Scratch s) {
  with_element<float>(source.type, [&]<class T>(T) {
    const auto* values = static_cast<const T*>(source.data);
    find_absmax(values, blocks, out.blocksize, s.absmax);
    for (int64_t b = 0; b < blocks; b += kLanes) {
      const Floats absmax = load(s.absmax + b);
      store(absmax == 0.0f ? Floats{} : 1.0f / absmax, s.factors + b);
    }
    const auto encoder =
        out.format == ROCD_FORMAT_NF4 ? encode<encode_nf4, T> : encode<encode_fp4, T>;
    encoder(values, blocks * out.blocksize, Weights(out).block_shift(), s);
  });
}

template <class T>
void copy_out(const T* from, int64_t count, const rocd_vector& vector, int64_t first) {
  T* to = static_cast<T*>(vector.data) + first * vector.stride;
  if (vector.stride == 1) {
    std::copy_n(from, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * vector.stride] = from[i];
  }
}

void quantize_part(const rocd_convert_4bit_problem& problem, rocd_type type, Scratch s,
                   Span values) {
  const rocd_packed_4bit& out = problem.weights;
  const int64_t blocks = ceil_div(values.size(), out.blocksize);
  Matrix source = Buffer<float>{s.values, 0}.matrix();
  for_each_run(problem, type, values, [&](const Matrix& run, int64_t offset, int64_t count) {
    if (count == blocks * out.blocksize && run.column_stride == 1) {
      source = run;
    } else {
      load_row(run, count, s.values + offset);
    }
  });
  std::fill(s.values + values.size(), s.values + blocks * out.blocksize, 0.0f);
  quantize_blocks(out, source, blocks, s);
  copy_out(s.absmax, blocks, out.absmax, values.begin / out.blocksize);
  copy_out(s.bytes, ceil_div(values.size(), 2), out.packed, values.begin / 2);
}

}  // namespace

void quantize_4bit(const rocd_convert_4bit_problem& problem, rocd_type type, Team& team) {
  const auto make_scratch = [](Arena& arena) {
    constexpr int64_t kMostBlocks = kConvertValues / kLeastBlocksize;
    return Scratch{arena.take<float>(kConvertValues + kLanes),
                   arena.take<float>(kMostBlocks + kLanes), arena.take<float>(kMostBlocks),
                   arena.take<uint8_t>(kConvertValues / 2)};
  };
  convert_in_parts(problem.weights.count, team, make_scratch, [&](Scratch scratch, Span values) {
    quantize_part(problem, type, scratch, values);
  });
}

}  // namespace rocd::impl::cpu
