// The primitives that the compiler has no portable spelling for, through Highway.
#pragma once

// Keeps Highway within the pack's level, which has no AES, and away from libhwy.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#define HWY_IS_DEBUG_BUILD 0
#define TOOLCHAIN_MISS_SYS_AUXV_H
#include <hwy/highway.h>

#include "cpu/vector/types.hpp"

namespace rocd::impl::cpu {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
// As many lanes of T as a vector has floats.
template <class T>
using NarrowTag = hn::Rebind<T, Tag<float>>;

template <class V>
ROCD_INLINE auto wrap(V v) {
  using Lane = std::remove_cvref_t<decltype(v[0])>;
  return std::bit_cast<hn::Vec<hn::FixedTag<Lane, kLanesIn<V>>>>(v);
}

template <class V>
ROCD_INLINE V mul_add(V a, V b, V c) {
  return std::bit_cast<V>(hn::MulAdd(wrap(a), wrap(b), wrap(c)));
}

// Either operand, if one is NaN.
ROCD_INLINE Floats max(Floats a, Floats b) {
  return std::bit_cast<Floats>(hn::Max(wrap(a), wrap(b)));
}

ROCD_INLINE Words load_widened(const uint16_t* from) {
  return std::bit_cast<Words>(
      hn::PromoteTo(Tag<uint32_t>(), hn::LoadU(NarrowTag<uint16_t>(), from)));
}

// Every lane must fit T.
template <class T>
ROCD_INLINE void store_narrowed(Ints v, T* to) {
#if ROCD_VECTOR_BYTES == 64
  // One instruction, where Highway's saturation takes up to four.
  const auto narrowed = __builtin_convertvector(v, Vector<T, kLanes * sizeof(T)>);
  std::memcpy(to, &narrowed, sizeof narrowed);
#else
  hn::StoreU(hn::DemoteTo(NarrowTag<T>(), wrap(v)), NarrowTag<T>(), to);
#endif
}

ROCD_INLINE Floats load_f16(const uint16_t* from) {
  const auto halves =
      hn::LoadU(NarrowTag<hwy::float16_t>(), reinterpret_cast<const hwy::float16_t*>(from));
  return std::bit_cast<Floats>(hn::PromoteTo(Tag<float>(), halves));
}

// With their signs.
ROCD_INLINE Vector<uint16_t> load_extended(const int8_t* from) {
  return std::bit_cast<Vector<uint16_t>>(
      hn::PromoteTo(Tag<int16_t>(), hn::LoadU(hn::Rebind<int8_t, Tag<int16_t>>(), from)));
}

ROCD_INLINE void store_f16(Floats v, uint16_t* to) {
  const NarrowTag<hwy::float16_t> tag;
  hn::StoreU(hn::DemoteTo(tag, wrap(v)), tag, reinterpret_cast<hwy::float16_t*>(to));
}

// Looks up within each group of 16 bytes.
template <class V>
ROCD_INLINE V lookup_bytes(V table, V index) {
  return std::bit_cast<V>(hn::TableLookupBytes(wrap(table), wrap(index)));
}

// table[index % kLanes]. Highway does not promise to ignore an index's high bits.
ROCD_INLINE Floats permute(Floats table, Ints index) {
#if ROCD_VECTOR_BYTES == 64
  return _mm512_maskz_permutexvar_ps(0xffff, std::bit_cast<__m512i>(index), table);
#elif ROCD_VECTOR_BYTES == 32
  return _mm256_permutevar8x32_ps(table, std::bit_cast<__m256i>(index));
#else
  const auto indices = hn::IndicesFromVec(Tag<float>(), wrap(index & (kLanes - 1)));
  return std::bit_cast<Floats>(hn::TableLookupLanes(wrap(table), indices));
#endif
}

}  // namespace rocd::impl::cpu
