// Follows bitsandbytes' GPU kernels: multiply by the reciprocal of absmax, and compare strictly.
#include "common/codebooks.hpp"
#include "cpu/four_bit/encode.hpp"
#include "cpu/four_bit/values.hpp"
#include "cpu/four_bit/weights.hpp"
#include "cpu/operations.hpp"
#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {
namespace {

struct Scratch {
  float* values;
  float* absmax;
  float* factors;
  int32_t* codes;
  uint8_t* bytes;
};

// Each of the two passes over a part fetches half of the next, so that memory is never idle.
template <class T>
ROCD_INLINE void prefetch_next_part(const T* values, int64_t index, int pass) {
  prefetch(values, ((2 + pass) * kConvertValues + index) * int64_t{sizeof(T) / 2});
}

// Skips NaN.
template <class T>
void find_absmax(const T* values, int64_t blocks, int64_t blocksize, float* absmax) {
  for (int64_t block = 0; block < blocks; block += 4) {
    Floats largest[4] = {};
    for (int64_t i = 0; i < blocksize; i += kLanes) {
      ROCD_UNROLL
      for (int b = 0; b < 4; ++b) {
        const int64_t index = std::min(block + b, blocks - 1) * blocksize + i;
        prefetch_next_part(values, index, 0);
        largest[b] = max_number(abs(load_real(values + index)), largest[b]);
      }
    }
    const Floats four = fold_four(largest, [](Floats a, Floats b) { return max(a, b); });
    std::memcpy(absmax + block, &four, 4 * sizeof(float));
  }
}

template <Codes (*kEncode)(const Scaled&), class T>
void encode(const T* values, int64_t count, int block_shift, Scratch s) {
  for (int64_t i = 0; i < count; i += kWays * kLanes) {
    Scaled scaled;
    ROCD_UNROLL
    for (int w = 0; w < kWays; ++w) {
      const int64_t index = std::min(i + w * kLanes, count - kLanes);
      prefetch_next_part(values, index, 1);
      scaled[w] = load_real(values + index) * s.factors[index >> block_shift];
    }
    const Codes codes = kEncode(scaled);
    ROCD_UNROLL
    for (int w = 0; w < kWays; ++w) store(codes[w], s.codes + i + w * kLanes);
  }
}

void pack_codes(Scratch s, int64_t count) {
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const Ints first = load(s.codes + i);
    const Ints second = load(s.codes + i + kLanes);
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
  pack_codes(s, blocks * out.blocksize);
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
  if (values.size() % 2 != 0) {
    // The padding would not do: times the reciprocal of a subnormal absmax, it is NaN.
    const uint8_t zero = out.format == ROCD_FORMAT_NF4 ? codebooks::kNf4Zero : codebooks::kFp4Zero;
    uint8_t& last = s.bytes[values.size() / 2];
    last = (last & 0xf0) | zero;
  }
  copy_out(s.absmax, blocks, out.absmax, values.begin / out.blocksize);
  copy_out(s.bytes, ceil_div(values.size(), 2), out.packed, values.begin / 2);
}

}  // namespace

void quantize_4bit(const rocd_convert_4bit_problem& problem, rocd_type type, Team& team) {
  const auto make_scratch = [](Arena& arena) {
    constexpr int64_t kMostBlocks = kConvertValues / kLeastBlocksize;
    return Scratch{arena.take<float>(kConvertValues + kLanes), arena.take<float>(kMostBlocks),
                   arena.take<float>(kMostBlocks), arena.take<int32_t>(kConvertValues),
                   arena.take<uint8_t>(kConvertValues / 2)};
  };
  convert_in_parts(problem.weights.count, team, make_scratch, [&](Scratch scratch, Span values) {
    quantize_part(problem, type, scratch, values);
  });
}

}  // namespace rocd::impl::cpu
