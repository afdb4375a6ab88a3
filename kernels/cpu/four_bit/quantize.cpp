// Follows bitsandbytes' GPU kernels: multiply by the reciprocal of absmax, and compare strictly.
#include "common/codebooks.hpp"
#include "cpu/four_bit/absmax.hpp"
#include "cpu/four_bit/pack.hpp"
#include "cpu/four_bit/values.hpp"
#include "cpu/four_bit/weights.hpp"
#include "cpu/operations.hpp"
#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {
namespace {

constexpr int64_t kMostBlocks = kConvertValues / kLeastBlocksize;

struct Scratch {
  float* values;
  float* absmax;
  float* factors;
  uint8_t* bytes;
};

// The two passes over a part fetch half of the next each, so that memory is never idle. With AVX2
// the first is too short for that, unless the values are f32.
template <class T>
ROCD_INLINE void prefetch_next_part(const T* values, int64_t index, int pass) {
  if constexpr (kIsAvx2 && sizeof(T) == 2) {
    if (pass == 1) prefetch(values, (kConvertValues + index) * int64_t{sizeof(T)});
  } else {
    prefetch(values, ((2 + pass) * kConvertValues + index) * int64_t{sizeof(T) / 2});
  }
}

// Leaves the key of each block's absmax.
template <class T>
void find_absmax(const T* values, int64_t blocks, int64_t blocksize, float* keys) {
  for (int64_t block = 0; block < blocks; block += 4) {
    Floats largest[4] = {};
    for (int64_t i = 0; i < blocksize; i += kLeastBlocksize) {
      ROCD_UNROLL
      for (int b = 0; b < 4; ++b) {
        const int64_t index = std::min(block + b, blocks - 1) * blocksize + i;
        prefetch_next_part(values, index, 0);
        ROCD_UNROLL
        for (int j = 0; j < kLeastBlocksize; j += kLanesOf<T>) {
          largest[b] = Absmax<T>::larger(Absmax<T>::keys(values + index + j), largest[b]);
        }
      }
    }
    const Floats four =
        fold_four(largest, [](Floats a, Floats b) { return Absmax<T>::larger(a, b); });
    std::memcpy(keys + block, &four, 4 * sizeof(float));
  }
}

template <class T>
ROCD_INLINE Floats load_to_encode(const T* values) {
#if ROCD_VECTOR_BYTES == 32
  // One instruction less than load_real, for the price of a register.
  if constexpr (std::is_same_v<T, BF16>) {
    const auto spread = generate<Bytes>(
        [](int i) { return static_cast<uint8_t>(i % 4 < 2 ? 0x80 : i / 4 * 2 + i % 2); });
    return std::bit_cast<Floats>(
        lookup_bytes(load_in_each_group(reinterpret_cast<const uint8_t*>(values)), spread));
  }
#endif
  return load_real(values);
}

template <rocd_format_4bit kFormat, class T>
void encode(const T* values, int64_t count, int block_shift, Scratch s) {
  constexpr int kWaysInBlock = std::min<int>(kWays, kLeastBlocksize / kLanes);
  constexpr int kRun = kWaysInBlock * kLanes;
  const auto scale = [&](int64_t i, const float* factors) {
    Scaled scaled;
    ROCD_UNROLL
    for (int w = 0; w < kWays; ++w) {
      const int64_t first = std::min(i + w / kWaysInBlock * kRun, count - kRun);
      scaled[w] = load_to_encode(values + first + w % kWaysInBlock * kLanes) *
                  factors[first >> block_shift];
    }
    return scaled;
  };
  float to_prepare[kMostBlocks];
  for (int64_t b = 0; b < count >> block_shift; b += kLanes) {
    store(load(s.factors + b) * kPreparedUnit<kFormat>, to_prepare + b);
  }
  // A step ahead, which shortens the chain of dependent instructions.
  Prepared next = prepare_codes<kFormat>(scale(0, to_prepare));
  for (int64_t i = 0; i < count; i += kWays * kLanes) {
    for (int run = 0; run < kWays * kLanes; run += kRun) prefetch_next_part(values, i + run, 1);
    const Prepared prepared =
        std::exchange(next, prepare_codes<kFormat>(scale(i + kWays * kLanes, to_prepare)));
    pack_codes<kFormat>(prepared, [&] { return scale(i, s.factors); }, s.bytes + (i >> 1));
  }
}

template <class T>
void encode(const rocd_packed_4bit& out, const T* values, int64_t blocks, Scratch s) {
  constexpr auto kEncoders = []<int... kRow>(std::integer_sequence<int, kRow...>) {
    return std::array{&encode<kCodebooks[kRow].format, T>...};
  }(std::make_integer_sequence<int, kCodebookCount>());
  kEncoders[out.format - 1](values, blocks * out.blocksize, Weights(out).block_shift(), s);
}

// From whole blocks of contiguous values into `s`.
void quantize_blocks(const rocd_packed_4bit& out, const Matrix& source, int64_t blocks, Scratch s) {
  Ints any_tiny{};
  with_element<float>(source.type, [&]<class T>(T) {
    find_absmax(static_cast<const T*>(source.data), blocks, out.blocksize, s.absmax);
    for (int64_t b = 0; b < blocks; b += kLanes) {
      const Floats absmax = Absmax<T>::magnitudes(load(s.absmax + b));
      const Ints finite = absmax < __builtin_inff();
      const Ints tiny = (absmax < kTinyAbsmax) & (absmax > 0.0f);
      any_tiny |= tiny & (lane_numbers() < static_cast<int32_t>(blocks - b));
      store(finite ? absmax : splat(__builtin_nanf("")), s.absmax + b);
      const Floats boosted = tiny ? absmax * kTinyBoost : absmax;
      store((finite & (absmax > 0.0f)) ? 1.0f / boosted : Floats{}, s.factors + b);
    }
  });
  bool boosts = false;
  for (int lane = 0; lane < kLanes; ++lane) boosts |= any_tiny[lane] != 0;
  if (!boosts) {
    return with_element<float>(source.type, [&]<class T>(T) {
      encode(out, static_cast<const T*>(source.data), blocks, s);
    });
  }
  if (source.data != s.values) load_row(source, blocks * out.blocksize, s.values);
  for (int64_t b = 0; b < blocks; ++b) {
    if (s.absmax[b] < kTinyAbsmax)
      scale_row(s.values + b * out.blocksize, out.blocksize, kTinyBoost);
  }
  encode(out, s.values, blocks, s);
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
  const bool in_place = values.size() == kConvertValues && out.packed.stride == 1;
  if (in_place) s.bytes = static_cast<uint8_t*>(out.packed.data) + values.begin / 2;
  quantize_blocks(out, source, blocks, s);
  copy_out(s.absmax, blocks, out.absmax, values.begin / out.blocksize);
  if (!in_place) copy_out(s.bytes, ceil_div(values.size(), 2), out.packed, values.begin / 2);
}

}  // namespace

void quantize_4bit(const rocd_convert_4bit_problem& problem, rocd_type type, Team& team) {
  const auto make_scratch = [](Arena& arena) {
    return Scratch{arena.take<float>(kConvertValues + kLanes), arena.take<float>(kMostBlocks),
                   arena.take<float>(kMostBlocks), arena.take<uint8_t>(kConvertValues / 2)};
  };
  convert_in_parts(problem.weights.count, team, make_scratch, [&](Scratch scratch, Span values) {
    quantize_part(problem, type, scratch, values);
  });
}

}  // namespace rocd::impl::cpu
