// Reading Q, K and V in packs of the kernel's type, whatever type they are stored in.
#pragma once

#include "gpu/core/wave.hpp"

namespace rocd::impl::gpu {

inline constexpr float kE4m3Gain = 256.0f;

/// The low two bytes as e4m3fn, over kE4m3Gain: their bits have that value in f16's places. No
/// conversion instruction is used, as gfx942's reads another FP8 and most GPUs have none.
ROCD_INLINE Vector<f16, 2> reduced_e4m3(uint32_t bytes) {
  const uint32_t spread = (bytes & 0xff) << 8 | (bytes & 0xff00) << 16;
  const uint32_t magnitudes = spread >> 1 & 0x3f803f80;
  // Only NaN's seven ones carry into the top of the exponent.
  const uint32_t nans = (magnitudes + 0x00800080) & 0x40004000;
  return bit_cast<Vector<f16, 2>>((spread & 0x80008000) | magnitudes | nans);
}

/// Up to `columns` columns. Rows are found through a table of offsets.
template <class T, bool kConverts = false>
struct HeadColumns {
  const char* data;
  int64_t stride;
  int columns;
  rocd_type type;

  static ROCD_INLINE HeadColumns of(const rocd_view& view, int64_t size,
                                    rocd_type stored = kTypeOf<T>) {
    return {static_cast<const char*>(view.data), view.stride[3], static_cast<int>(size),
            kConverts ? stored : kTypeOf<T>};
  }
  [[nodiscard]] ROCD_INLINE HeadColumns from(int column) const {
    return {data + column * stride * element_bytes(), stride, columns - column, type};
  }

  [[nodiscard]] ROCD_INLINE bool in_packs() const {
    return stride == 1 && columns % kPackSize<T> == 0;
  }

  [[nodiscard]] ROCD_INLINE T read(int64_t row_offset, int column) const {
    if (column >= columns) return T{};
    const int64_t at = row_offset + column * stride;
    if (type == kTypeOf<T>) return reinterpret_cast<const T*>(data)[at];
    if (type == ROCD_TYPE_E4M3FN) return narrow<T>(widen(reduced_e4m3(data[at])[0]) * kE4m3Gain);
    return narrow<T>(widen_bits(reinterpret_cast<const uint16_t*>(data)[at]));
  }

  /// Starts loading the packs at `column` of the rows `offsets[0]`, `offsets[step]` and so on. They
  /// need `convert` before they are used.
  template <int kPacks>
  ROCD_INLINE void fetch(Pack (&packs)[kPacks], const int64_t* offsets, int step,
                         int column) const {
#pragma unroll
    for (Pack& pack : packs) pack = Pack{};
    if (in_packs() && column < columns) load_packs(packs, offsets, step, column);
  }

  /// The same, but a column past the last stands for another, which saves zeroing the packs.
  template <int kPacks>
  ROCD_INLINE void fetch_unpadded(Pack (&packs)[kPacks], const int64_t* offsets, int step,
                                  int column) const {
    if (in_packs() && columns > 0)
      load_packs(packs, offsets, step, min(column, columns - kPackSize<T>));
  }

  template <int kPacks>
  ROCD_INLINE void convert(Pack (&packs)[kPacks]) const {
    if (type == kTypeOf<T>) return;
    if (type == ROCD_TYPE_E4M3FN) {
#pragma unroll
      for (Pack& pack : packs) pack = from_e4m3(pack);
      return;
    }
#pragma unroll
    for (Pack& pack : packs) {
      Vector<T, kPackSize<T>> elements;
#pragma unroll
      for (int i = 0; i < kPackSize<T>; ++i) {
        elements[i] = narrow<T>(widen_bits(static_cast<uint16_t>(pack[i / 2] >> i % 2 * 16)));
      }
      pack = bit_cast<Pack>(elements);
    }
  }

 private:
  template <int kPacks>
  ROCD_INLINE void load_packs(Pack (&packs)[kPacks], const int64_t* offsets, int step,
                              int column) const {
    const auto fetch_as = [&]<class Stored>(Stored) {
      constexpr int kWords = kPackSize<T> * sizeof(Stored) / 4;
      const auto* const first = reinterpret_cast<const Stored*>(data) + column;
#pragma unroll
      for (int i = 0; i < kPacks; ++i) {
        const auto words = load<Vector<uint32_t, kWords>>(first + offsets[i * step]);
#pragma unroll
        for (int w = 0; w < kWords; ++w) packs[i][w] = words[w];
      }
    };
    if (element_bytes() == sizeof(T)) return fetch_as(T{});
    if (sizeof(T) == 2 || type == ROCD_TYPE_E4M3FN) return fetch_as(uint8_t{});
    fetch_as(uint16_t{});
  }

  [[nodiscard]] ROCD_INLINE int element_bytes() const {
    return type == kTypeOf<T> ? sizeof(T) : type == ROCD_TYPE_E4M3FN ? 1 : 2;
  }

  /// Of the 16-bit type that is not T.
  [[nodiscard]] ROCD_INLINE float widen_bits(uint16_t bits) const {
    const bool is_f16 = kSame<T, float> ? type == ROCD_TYPE_F16 : kSame<T, bf16>;
    return is_f16 ? widen(bit_cast<f16>(bits)) : widen<bf16>(bits);
  }

  /// Every type holds every value exactly, and as a normal number.
  static ROCD_INLINE Pack from_e4m3(Pack bytes) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kPackSize<T> / 2; ++i) {
      const Vector<f16, 2> pair = reduced_e4m3(bytes[i / 2] >> i % 2 * 16);
      const auto value = [&](int half) {
        return bit_cast<uint32_t>(widen<f16>(pair[half]) * kE4m3Gain);
      };
      if constexpr (kSame<T, f16>) {
        pack[i] = bit_cast<uint32_t>(pair * static_cast<f16>(kE4m3Gain));
      } else if constexpr (kSame<T, bf16>) {
        pack[i] = join_halves(value(0), value(1), 1);
      } else {
        pack[2 * i] = value(0);
        pack[2 * i + 1] = value(1);
      }
    }
    return pack;
  }
};

}  // namespace rocd::impl::gpu
