// Stands in for kernels/cpu/vector/highway.hpp: AVX-512 with BF16 and VNNI, a lane at a time.
#pragma once

#include <cmath>

#include "cpu/vector/types.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the intrinsics' names.

// The kernels use it only to give hints to the register allocator.
#define asm(...) static_cast<void>(0)  // NOLINT(clang-diagnostic-keyword-macro)

namespace rocd::impl::cpu {

using __m512i = Vector<long long>;
using __m512bh = Vector<uint16_t>;
using __m128i = Vector<long long, 16>;
using __mmask16 = uint16_t;
using __mmask32 = uint32_t;

template <class V, class Lane>
V by_lane(Lane lane) {
  V v{};
  for (int i = 0; i < kLanesIn<V>; ++i) v[i] = lane(i);
  return v;
}

template <class V>
V mul_add(V a, V b, V c) {
  return by_lane<V>([&](int i) { return std::fma(a[i], b[i], c[i]); });
}

inline Floats max(Floats a, Floats b) { return a > b ? a : b; }

inline Words load_widened(const uint16_t* from) {
  return by_lane<Words>([&](int i) { return from[i]; });
}

template <class T>
void store_narrowed(Ints v, T* to) {
  for (int i = 0; i < kLanes; ++i) to[i] = static_cast<T>(v[i]);
}

inline Floats load_f16(const uint16_t* from) {
  return by_lane<Floats>(
      [&](int i) { return static_cast<float>(std::bit_cast<_Float16>(from[i])); });
}

inline void store_f16(Floats v, uint16_t* to) {
  for (int i = 0; i < kLanes; ++i) to[i] = std::bit_cast<uint16_t>(static_cast<_Float16>(v[i]));
}

inline Vector<uint16_t> load_extended(const int8_t* from) {
  return by_lane<Vector<uint16_t>>([&](int i) { return static_cast<uint16_t>(from[i]); });
}

template <class V>
V lookup_bytes(V table, V index) {
  return by_lane<V>(
      [&](int i) { return (index[i] & 128) != 0 ? 0 : table[i / 16 * 16 + (index[i] & 15)]; });
}

inline Floats permute(Floats table, Ints index) {
  return by_lane<Floats>([&](int i) { return table[index[i] & 15]; });
}

inline float flushed(float x) { return std::fabs(x) < 0x1p-126f ? std::copysign(0.0f, x) : x; }

// The upper half of each pair is added first.
inline Floats _mm512_dpbf16_ps(Floats sum, __m512bh a, __m512bh b) {
  const auto wide = [](uint32_t half) { return flushed(std::bit_cast<float>(half << 16)); };
  for (int i = 0; i < 2 * kLanes; ++i) {
    sum[i / 2] = flushed(std::fma(wide(a[i ^ 1]), wide(b[i ^ 1]), flushed(sum[i / 2])));
  }
  return sum;
}

inline __m512bh _mm512_cvtne2ps_pbh(Floats high, Floats low) {
  return by_lane<__m512bh>([&](int i) {
    const float x = flushed(i < kLanes ? low[i] : high[i - kLanes]);
    const auto bits = std::bit_cast<uint32_t>(x);
    return (std::isnan(x) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  });
}

inline __m512i _mm512_dpwssd_epi32(__m512i sum, __m512i a, __m512i b) {
  auto sums = std::bit_cast<Words>(sum);
  const auto x = std::bit_cast<Vector<int16_t>>(a), y = std::bit_cast<Vector<int16_t>>(b);
  for (int i = 0; i < 2 * kLanes; ++i) sums[i / 2] += x[i] * y[i];
  return std::bit_cast<__m512i>(sums);
}

// Reads nothing of the lanes that are masked out.
template <int kBytes>
Vector<uint16_t, kBytes> load_masked(uint32_t mask, const void* from) {
  return by_lane<Vector<uint16_t, kBytes>>([&](std::size_t i) {
    uint16_t half = 0;
    if ((mask >> i & 1) != 0) std::memcpy(&half, static_cast<const char*>(from) + 2 * i, 2);
    return half;
  });
}

inline auto _mm512_maskz_loadu_epi16(uint32_t mask, const void* from) {
  return load_masked<64>(mask, from);
}

inline auto _mm256_maskz_loadu_epi16(uint32_t mask, const void* from) {
  return load_masked<32>(mask, from);
}

// The kernels give these three a full mask.
inline Words _mm512_maskz_cvtepu16_epi32(int, Vector<uint16_t, 32> v) {
  return __builtin_convertvector(v, Words);
}

inline __m512i _mm512_maskz_broadcast_i32x4(int, __m128i x) {
  return by_lane<__m512i>([&](int i) { return x[i % 2]; });
}

inline Floats _mm512_maskz_min_ps(int, Floats a, Floats b) { return a < b ? a : b; }

inline __m512bh _mm512_permutexvar_epi16(__m512i index, __m512i table) {
  const auto indices = std::bit_cast<__m512bh>(index), halves = std::bit_cast<__m512bh>(table);
  return by_lane<__m512bh>([&](int i) { return halves[indices[i] & 31]; });
}

inline __m128i _mm_loadu_si128(const void* from) {
  __m128i v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
Floats _mm512_permutex2var_ps(Floats a, V index, Floats b) {
  const auto indices = std::bit_cast<Ints>(index);
  return by_lane<Floats>([&](int i) { return ((indices[i] & 16) != 0 ? b : a)[indices[i] & 15]; });
}

// As much of Highway as the kernels use directly.
template <class T>
struct Tag {};
template <class T>
using NarrowTag = Tag<T>;

namespace hn {

template <class T>
const T* LoadU(Tag<T>, const T* from) {
  return from;
}

template <class T>
Ints PromoteTo(Tag<int32_t>, const T* from) {
  return by_lane<Ints>([&](int i) { return from[i]; });
}

}  // namespace hn
}  // namespace rocd::impl::cpu

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
