// Two bf16 that are neighbours along a sum, which AVX512-BF16 multiplies in one step.
//
// The instruction gives the bits of two fused multiply-adds, except that it takes subnormals for
// zero. So operands come with their least exponents, and where those allow a subnormal the kernels
// use the two multiply-adds.
#pragma once

#include <algorithm>

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {

// The first of the two is in the lower half.
enum class Pair : uint32_t {};

// An Element is what a product's operands are laid out as: the type of its sums, or Pair.
template <class Element>
inline constexpr bool kIsPair = std::is_same_v<Element, Pair>;
template <class Element>
inline constexpr int64_t kValuesIn = kIsPair<Element> ? 2 : 1;

// Lets a pack without pairs compile the branch that it never takes.
using PairOrFloat = std::conditional_t<kHasPairs, Pair, float>;

// Of a subnormal, and of an operand that is all zeros.
inline constexpr int kSubnormalExponent = -127, kNoExponent = 128;

// Each product is a multiple of 2^(a + b - 14), and so is every sum of them.
constexpr bool may_underflow(int least_a, int least_b) {
  return least_a <= kSubnormalExponent || least_b <= kSubnormalExponent ||
         least_a + least_b - 14 <= kSubnormalExponent;
}

#if ROCD_HAS_PAIRS

using Halves = Vector<uint16_t>;

ROCD_INLINE Words load_pairs(const void* from) { return load(static_cast<const uint32_t*>(from)); }

// The first `count` values, and then zeros.
ROCD_INLINE Words load_pairs(const void* from, int64_t count) {
  const auto mask = static_cast<__mmask32>((uint64_t{1} << std::clamp<int64_t>(count, 0, 32)) - 1);
  return std::bit_cast<Words>(_mm512_maskz_loadu_epi16(mask, from));
}

ROCD_INLINE Words splat_pair(const Pair* from) {
  uint32_t bits = 0;
  std::memcpy(&bits, from, sizeof bits);
  return splat(bits);
}

// Or the compiler may load it again at each use. Zen 5 sustains only one such load a cycle.
ROCD_INLINE Words in_register(Words pairs) {
  asm("" : "+v"(pairs));
  return pairs;
}

ROCD_INLINE void store_pairs(Words pairs, Pair* to) { std::memcpy(to, &pairs, sizeof pairs); }

template <bool kKeepsSubnormals>
ROCD_INLINE Floats add_products(Words a, Words b, Floats sum) {
  if constexpr (kKeepsSubnormals) {
    sum =
        mul_add(std::bit_cast<Floats>(a & 0xffff0000), std::bit_cast<Floats>(b & 0xffff0000), sum);
    return mul_add(std::bit_cast<Floats>(a << 16), std::bit_cast<Floats>(b << 16), sum);
  } else {
    return _mm512_dpbf16_ps(sum, std::bit_cast<__m512bh>(a), std::bit_cast<__m512bh>(b));
  }
}

// The lanes of `first` and then those of `second`, as bf16.
template <bool kKeepsSubnormals>
ROCD_INLINE Halves round_to_bf16(Floats first, Floats second) {
  if constexpr (kKeepsSubnormals) {
    uint16_t rounded[2 * kLanes];
    store_real(first, reinterpret_cast<BF16*>(rounded));
    store_real(second, reinterpret_cast<BF16*>(rounded + kLanes));
    return load(rounded);
  } else {
    return std::bit_cast<Halves>(_mm512_cvtne2ps_pbh(second, first));
  }
}

// Pairs each of the first kLanes values with the one kLanes further on.
ROCD_INLINE Words pair_up(Halves values) {
  return std::bit_cast<Words>(
      shuffle(values, values, [](int i) { return i / 2 + i % 2 * kLanes; }));
}

// table[index % 32]
ROCD_INLINE Words look_up_halves(Halves table, Halves index) {
  return std::bit_cast<Words>(
      _mm512_permutexvar_epi16(std::bit_cast<__m512i>(index), std::bit_cast<__m512i>(table)));
}

// The least exponent among the values, f32 or bf16 by the size of Bits, that are not zero.
template <class Bits>
class LeastExponent {
 public:
  // Less one, a zero is the largest magnitude.
  ROCD_INLINE void add(Words values) {
    const Vector<Bits> below = (std::bit_cast<Vector<Bits>>(values) - 1) & kMagnitude;
    least_ = below < least_ ? below : least_;
  }

  ROCD_INLINE int value() const {
    const auto smaller = [](Vector<Bits> a, Vector<Bits> b) { return a < b ? a : b; };
    const uint64_t least = fold<1>(least_, smaller)[0];
    return std::min(static_cast<int>((least + 1) >> (8 * sizeof(Bits) - 9)) - 127, kNoExponent);
  }

 private:
  static constexpr Bits kMagnitude = static_cast<Bits>(~Bits{0}) >> 1;
  Vector<Bits> least_ = splat(kMagnitude);
};

#endif

}  // namespace rocd::impl::cpu
