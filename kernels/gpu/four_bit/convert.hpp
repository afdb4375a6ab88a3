// Quantize and dequantize, bit for bit as bitsandbytes' kernels on ordinary values. Memory bounds
// both, so the type is a run-time choice.
#pragma once

#include "gpu/four_bit/weights.hpp"

namespace rocd::impl::gpu {

/// Of value `index` in row-major order, for any strides.
ROCD_INLINE int64_t strided_offset(const ConvertArguments& arguments, uint64_t index) {
  int64_t offset = 0;
  for (int axis = 3; index != 0; --axis) {
    const uint64_t size = arguments.shape[axis];
    offset += static_cast<int64_t>(index % size) * arguments.values.stride[axis];
    index /= size;
  }
  return offset;
}

/// A thread encodes 16 adjacent values, so the largest block is one workgroup.
class Quantize {
  static constexpr int kValues = kConvertValues / kPlainThreads;

 public:
  using Arguments = ConvertArguments;
  static constexpr int kThreads = kPlainThreads;

  struct Shared {
    float thresholds[16];
    uint32_t codes[16];  ///< By the number of thresholds exceeded.
    float wave_largest[kThreads / kWave];
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const rocd_packed_4bit& packed = arguments.weights.packed;
    const int64_t first =
        int64_t{block_index(arguments.origin).x} * kConvertValues + thread_index() * kValues;
    const int count =
        static_cast<int>(max<int64_t>(0, min<int64_t>(kValues, packed.count - first)));
    const bool whole = arguments.dense && count == kValues;
    const Codebook& book = codebook_of(packed.format);

    float values[kValues] = {};
    if (whole) {
      with_type(arguments.type, arguments.values.data,
                [&](const auto* data) { load_widened<kValues>(data + first, values); });
    } else {
      read_each(arguments, first, count, values);
    }
    if (thread_index() < 16) {
      shared.thresholds[thread_index()] = book.thresholds[thread_index()];
      shared.codes[thread_index()] = book.codes[thread_index()];
    }
    const float absmax = block_largest(values, arguments.weights.block_shift, shared);
    if (count == 0) return;
    if ((first & (packed.blocksize - 1)) == 0) {
      element<float>(packed.absmax, first >> arguments.weights.block_shift) =
          absmax < kInfinity ? absmax : __builtin_nanf("");
    }

    // A factor of 0 gives an all-zero block the code for +0, where 1 / 0 would make NaNs.
    const float boost = absmax < kTinyAbsmax ? kTinyBoost : 1.0f;
    const float factor = absmax == 0.0f ? 0.0f : 1.0f / (absmax * boost);
    uint64_t codes = 0;
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      codes |= uint64_t{encode(shared, book.has_sign_bit, values[i] * boost * factor)}
               << code_shift(i);
    }
    if (whole) return store(&element<uint8_t>(packed.packed, first / 2), codes);
    const uint32_t spare = encode(shared, /*has_sign_bit=*/false, 0.0f);
    for (int i = 0; i < count; i += 2, codes >>= 8) {
      element<uint8_t>(packed.packed, (first + i) / 2) =
          i + 1 < count ? codes : (codes & 0xf0) | spare;
    }
  }

 private:
  /// Shifts each value in from the end, as registers cannot be indexed.
  static ROCD_INLINE void read_each(const Arguments& arguments, int64_t first, int count,
                                    float (&values)[kValues]) {
    for (int next = 0; next < kValues; ++next) {
#pragma unroll
      for (int i = 1; i < kValues; ++i) values[i - 1] = values[i];
      float value = 0.0f;
      if (next < count) {
        const int64_t at = strided_offset(arguments, first + next);
        with_type(arguments.type, arguments.values.data,
                  [&](const auto* data) { value = widen(data[at]); });
      }
      values[kValues - 1] = value;
    }
  }

  /// Over the thread's block; NaN counts as infinite. Includes a barrier.
  static ROCD_INLINE float block_largest(const float (&values)[kValues], uint32_t block_shift,
                                         Shared& shared) {
    const uint32_t threads = (1u << block_shift) / kValues;
    float top = 0.0f;
#pragma unroll
    for (const float value : values) {
      top = largest(top, __builtin_isnan(value) ? kInfinity : __builtin_fabsf(value));
    }
    for (uint32_t mask = 1; mask < min<uint32_t>(threads, kWave); mask *= 2) {
      top = largest(top, exchange(top, mask));
    }
    if (lane_index() == 0) shared.wave_largest[wave_index()] = top;
    barrier();
    for (uint32_t other = 1; other < threads / kWave; ++other) {
      top = largest(top, shared.wave_largest[wave_index() ^ other]);
    }
    return top;
  }

  /// A binary search for the number of thresholds that the value exceeds. NaN exceeds none.
  static ROCD_INLINE uint32_t encode(const Shared& shared, bool has_sign_bit, float value) {
    const float key = has_sign_bit ? __builtin_fabsf(value) : value;
    uint32_t exceeded = 0;
#pragma unroll
    for (uint32_t step = 8; step > 0; step /= 2) {
      exceeded += key > shared.thresholds[exceeded + step - 1] ? step : 0;
    }
    return shared.codes[exceeded] | (has_sign_bit && value < 0.0f ? 8 : 0);
  }
};

/// Adjacent lanes decode adjacent words, so that a wave's stores are contiguous. Products are
/// pinned because a multiplication fused with the conversion to f16 would round once, not twice.
class Dequantize {
 public:
  using Arguments = ConvertArguments;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;

  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const rocd_packed_4bit& packed = arguments.weights.packed;
    const CodebookInLanes book(packed.format);
    const int64_t first = int64_t{block_index(arguments.origin).x} * kConvertValues;
    if (arguments.dense && packed.count - first >= kConvertValues) {
      return decode_words(arguments, book, first + thread_index() * kCodesPerWord);
    }
    for (int i = 0; i < kConvertValues && first + i < packed.count; i += kThreads) {
      const int64_t own = first + i + thread_index();
      const int64_t index = min(own, packed.count - 1);
      const float scale = BlockScale(arguments.weights, index).value(arguments.weights);
      const float value = pinned(book.value_at(packed, index) * scale);
      if (index != own) continue;
      const int64_t at = strided_offset(arguments, index);
      with_type(arguments.type, arguments.values.data,
                [&]<class T>(T* data) { data[at] = narrow<T>(value); });
    }
  }

 private:
  static ROCD_INLINE void decode_words(const Arguments& arguments, const CodebookInLanes& book,
                                       int64_t first) {
    constexpr int kStep = kThreads * kCodesPerWord;
    constexpr int kWords = kConvertValues / kStep;
    const auto* bytes = static_cast<const uint8_t*>(arguments.weights.packed.packed.data);
    uint32_t words[kWords];
    BlockScale scales[kWords];
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      words[w] = load<uint32_t>(bytes + (first >> 1) + w * kStep / 2);
      scales[w] = BlockScale(arguments.weights, first + w * kStep);
    }
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      const float scale = scales[w].value(arguments.weights);
      float values[kCodesPerWord];
#pragma unroll
      for (int i = 0; i < kCodesPerWord; ++i) values[i] = pinned(book.value(words[w], i) * scale);
      with_type(arguments.type, arguments.values.data, [&](auto* data) {
        store_narrowed<kCodesPerWord>(data + first + w * kStep, values);
      });
    }
  }
};

}  // namespace rocd::impl::gpu
