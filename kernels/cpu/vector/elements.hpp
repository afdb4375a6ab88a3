// The types in memory, and their conversion to and from the types that arithmetic is done in.
#pragma once

#include <rocm_dispatch/provider.h>

#include <type_traits>

#include "common/types.hpp"
#include "cpu/vector/vector.hpp"

namespace rocd::impl::cpu {

enum class F16 : uint16_t {};
enum class BF16 : uint16_t {};
enum class E4M3 : uint8_t {};

template <class T>
using RealOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Calls visit(T{}) for the T that `type` names. Real must be its RealOf.
template <class Real, class Visit>
ROCD_INLINE void with_element([[maybe_unused]] rocd_type type, Visit visit) {
  static_assert(kTypeCount == 4, "a new type needs a branch here, and a bit in the manifest");
  if constexpr (std::is_same_v<Real, double>) {
    visit(double{});
  } else if (type == ROCD_TYPE_F32) {
    visit(float{});
  } else if (type == ROCD_TYPE_F16) {
    visit(F16{});
  } else {
    visit(BF16{});
  }
}

inline constexpr float kE4m3Gain = 256;

// Divided by kE4m3Gain: in f16's places the bits have that value, subnormals too.
ROCD_INLINE Vector<uint16_t> load_as_reduced_f16(const E4M3* from) {
  // The sign lands in the top two bits. Only NaN's seven ones carry into the second.
  const Vector<uint16_t> shifted = load_extended(reinterpret_cast<const int8_t*>(from)) << 7;
  return shifted ^ ((shifted + 0x80) & 0x4000);
}

template <class T>
ROCD_INLINE Vector<RealOf<T>> load_real(const T* from) {
  if constexpr (std::is_same_v<T, F16>) {
    return load_f16(reinterpret_cast<const uint16_t*>(from));
  } else if constexpr (std::is_same_v<T, BF16>) {
    return std::bit_cast<Floats>(load_widened(reinterpret_cast<const uint16_t*>(from)) << 16);
  } else {
    return load(from);
  }
}

// Rounds to nearest, ties to even. A NaN stays one.
template <class T>
ROCD_INLINE void store_real(Vector<RealOf<T>> v, T* to) {
  if constexpr (std::is_same_v<T, F16>) {
    store_f16(v, reinterpret_cast<uint16_t*>(to));
  } else if constexpr (std::is_same_v<T, BF16>) {
    const auto bits = std::bit_cast<Words>(v);
    const auto is_number = v == v;  // NOLINT(misc-redundant-expression)
    const Words rounded = is_number ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000;
    store_narrowed(std::bit_cast<Ints>(rounded >> 16), reinterpret_cast<uint16_t*>(to));
  } else {
    store(v, to);
  }
}

}  // namespace rocd::impl::cpu
