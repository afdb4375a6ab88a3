// Follows bitsandbytes' GPU kernels: multiply by the reciprocal of absmax, and compare strictly.
#include "common/codebooks.hpp"
#include "cpu/four_bit/pack.hpp"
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
  uint8_t* bytes;
};

// Each of the two passes over a part fetches half of the next, so that memory is never idle.
template <class T>
ROCD_INLINE void prefetch_next_part(const T* values, int64_t index, int pass) {
  prefetch(values, ((2 + pass) * kConvertValues + index) * int64_t{sizeof(T) / 2});
}

// Magnitudes of 16-bit values keep their order as integers. Adding `kWrap` makes those of NaN
// negative.
template <class T>
class Largest {
 public:
  ROCD_INLINE void add(const T* values) {
    const auto bits = load(reinterpret_cast<const uint16_t*>(values));
    const auto keys = std::bit_cast<Keys>((bits & 0x7fff) + kWrap);
    keys_ = keys > keys_ ? keys : keys_;
  }
  ROCD_INLINE Floats magnitudes() const {
    const auto bits = std::bit_cast<Vector<uint16_t>>(keys_) - kWrap;
    T values[kValues];
    std::memcpy(values, &bits, sizeof bits);
    return max(load_real(values), load_real(values + kLanes));
  }
  static constexpr int kValues = 2 * kLanes;

 private:
  using Keys = Vector<int16_t>;
  static constexpr uint16_t kWrap = 0x7fff - (std::is_same_v<T, F16> ? 0x7c00 : 0x7f80);
  Keys keys_ = splat<int16_t>(kWrap);
};

template <>
class Largest<float> {
 public:
  ROCD_INLINE void add(const float* values) { largest_ = max_number(abs(load(values)), largest_); }
  Floats magnitudes() const { return largest_; }
  static constexpr int kValues = kLanes;

 private:
  Floats largest_{};
};

// Skips NaN.
template <class T>
void find_absmax(const T* values, int64_t blocks, int64_t blocksize, float* absmax) {
  for (int64_t block = 0; block < blocks; block += 4) {
    Largest<T> largest[4];
    for (int64_t i = 0; i < blocksize; i += kLeastBlocksize) {
      ROCD_UNROLL
      for (int b = 0; b < 4; ++b) {
        const int64_t index = std::min(block + b, blocks - 1) * blocksize + i;
        prefetch_next_part(values, index, 0);
        ROCD_UNROLL
        for (int j = 0; j < kLeastBlocksize; j += Largest<T>::kValues)
          largest[b].add(values + index + j);
      }
    }
    const Floats magnitudes[] = {largest[0].magnitudes(), largest[1].magnitudes(),
                                 largest[2].magnitudes(), largest[3].magnitudes()};
    const Floats four = fold_four(magnitudes, [](Floats a, Floats b) { return max(a, b); });
    std::memcpy(absmax + block, &four, 4 * sizeof(float));
  }
}

template <rocd_format_4bit kFormat, class T>
void encode(const T* values, int64_t count, int block_shift, Scratch s) {
  constexpr int kWaysInBlock = std::min<int>(kWays, kLeastBlocksize / kLanes);
  constexpr int kRun = kWaysInBlock * kLanes;
  const auto scale = [&](int64_t i) {
    Scaled scaled;
    ROCD_UNROLL
    for (int w = 0; w < kWays; ++w) {
      const int64_t first = std::min(i + w / kWaysInBlock * kRun, count - kRun);
      if (w % kWaysInBlock == 0) prefetch_next_part(values, first, 1);
      scaled[w] =
          load_real(values + first + w % kWaysInBlock * kLanes) * s.factors[first >> block_shift];
    }
    return scaled;
  };
  // A step ahead, which shortens the chain of dependent instructions.
  Scaled next = scale(0);
  for (int64_t i = 0; i < count; i += kWays * kLanes) {
    pack_codes<kFormat>(std::exchange(next, scale(i + kWays * kLanes)), s.bytes + (i >> 1));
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
        out.format == ROCD_FORMAT_NF4 ? encode<ROCD_FORMAT_NF4, T> : encode<ROCD_FORMAT_FP4, T>;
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
  const bool in_place = values.size() == kConvertValues && out.packed.stride == 1;
  if (in_place) s.bytes = static_cast<uint8_t*>(out.packed.data) + values.begin / 2;
  quantize_blocks(out, source, blocks, s);
  if (values.size() % 2 != 0) {
    // The padding would not do: times the reciprocal of a subnormal absmax, it is NaN.
    const uint8_t zero = out.format == ROCD_FORMAT_NF4 ? codebooks::kNf4Zero : codebooks::kFp4Zero;
    uint8_t& last = s.bytes[values.size() / 2];
    last = (last & 0xf0) | zero;
  }
  copy_out(s.absmax, blocks, out.absmax, values.begin / out.blocksize);
  if (!in_place) copy_out(s.bytes, ceil_div(values.size(), 2), out.packed, values.begin / 2);
}

}  // namespace

void quantize_4bit(const rocd_convert_4bit_problem& problem, rocd_type type, Team& team) {
  const auto make_scratch = [](Arena& arena) {
    constexpr int64_t kMostBlocks = kConvertValues / kLeastBlocksize;
    return Scratch{arena.take<float>(kConvertValues + kLanes), arena.take<float>(kMostBlocks),
                   arena.take<float>(kMostBlocks), arena.take<uint8_t>(kConvertValues / 2)};
  };
  convert_in_parts(problem.weights.count, team, make_scratch, [&](Scratch scratch, Span values) {
    quantize_part(problem, type, scratch, values);
  });
}

}  // namespace rocd::impl::cpu
