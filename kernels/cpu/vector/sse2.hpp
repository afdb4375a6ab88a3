// The primitives of highway.hpp for baseline x86-64, where Highway 1.0 has one lane only and its
// f16 conversions neither round nor keep infinities.
#pragma once

#include <emmintrin.h>

#include "cpu/vector/types.hpp"

namespace rocd::impl::cpu {

template <class V>
ROCD_INLINE V mul_add(V a, V b, V c) {
  return a * b + c;
}

ROCD_INLINE Floats max(Floats a, Floats b) { return _mm_max_ps(a, b); }

ROCD_INLINE Words load_widened(const uint16_t* from) {
  return std::bit_cast<Words>(_mm_unpacklo_epi16(_mm_loadu_si64(from), _mm_setzero_si128()));
}

template <class T>
ROCD_INLINE void store_narrowed(Ints v, T* to) {
  // Packing saturates as signed, so extend the sign of the low half first.
  const auto extended = std::bit_cast<__m128i>((v << 16) >> 16);
  __m128i packed = _mm_packs_epi32(extended, extended);
  if constexpr (sizeof(T) == 1) packed = _mm_packus_epi16(packed, packed);
  std::memcpy(to, &packed, kLanes * sizeof(T));
}

inline constexpr int32_t kF16Rebias = (127 - 15) << 23;

ROCD_INLINE Floats load_f16(const uint16_t* from) {
  const Words half = load_widened(from);
  const auto magnitude = std::bit_cast<Ints>(half & 0x7fff);
  const Ints normal = (magnitude << 13) + kF16Rebias + ((magnitude >= 0x7c00) & kF16Rebias);
  const auto subnormal = std::bit_cast<Ints>(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  const Ints bits = magnitude < 0x400 ? subnormal : normal;
  return std::bit_cast<Floats>(std::bit_cast<Words>(bits) | (half & 0x8000) << 16);
}

ROCD_INLINE Vector<uint16_t> load_extended(const int8_t* from) {
  const __m128i bytes = _mm_loadu_si64(from);
  return std::bit_cast<Vector<uint16_t>>(_mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8));
}

ROCD_INLINE void store_f16(Floats v, uint16_t* to) {
  const Ints magnitude = std::bit_cast<Ints>(v) & 0x7fffffff;
  const auto bits = std::bit_cast<Words>(magnitude);  // Unsigned: rounding the largest NaN wraps.
  const auto normal = std::bit_cast<Ints>((bits - kF16Rebias + 0xfff + (bits >> 13 & 1)) >> 13);
  // An f32 near 0.5 has the spacing of f16's subnormals, so the addition does the rounding.
  const Ints subnormal =
      std::bit_cast<Ints>(std::bit_cast<Floats>(magnitude) + 0.5f) - std::bit_cast<int32_t>(0.5f);
  Ints half = magnitude < std::bit_cast<int32_t>(0x1p-14f) ? subnormal : normal;
  half = magnitude >= std::bit_cast<int32_t>(0x1p16f) ? splat(0x7c00) : half;
  half = magnitude > 0x7f800000 ? splat(0x7e00) : half;
  store_narrowed(half | (std::bit_cast<Ints>(v) >> 16 & 0x8000), to);
}

ROCD_INLINE Floats permute(Floats table, Ints index) {
  return generate<Floats>([&](int i) { return table[index[i] & (kLanes - 1)]; });
}

}  // namespace rocd::impl::cpu
