// The greatest magnitude among values, NaN left out.
#pragma once

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {

// A vector of values becomes a vector of keys, which `larger` combines and `magnitudes` turns into
// one f32 for each 32 bits. 16-bit values stay as they are, since their magnitudes keep their order
// as integers.
template <class T>
class Absmax {
 public:
  static Floats of_nothing() { return std::bit_cast<Floats>(splat<uint16_t>(kWrap)); }

  static ROCD_INLINE Floats keys(const T* values) {
    return std::bit_cast<Floats>((load(reinterpret_cast<const uint16_t*>(values)) & 0x7fff) +
                                 kWrap);
  }

  static ROCD_INLINE Floats larger(Floats a, Floats b) {
    const auto first = std::bit_cast<Vector<int16_t>>(a);
    const auto second = std::bit_cast<Vector<int16_t>>(b);
    return std::bit_cast<Floats>(first > second ? first : second);
  }

  static ROCD_INLINE Floats magnitudes(Floats keys) {
    const Floats both = larger(keys, std::bit_cast<Floats>(std::bit_cast<Words>(keys) >> 16));
    uint16_t bits[kLanes];
    store_narrowed(std::bit_cast<Ints>((std::bit_cast<Words>(both) - kWrap) & 0xffff), bits);
    return load_real(reinterpret_cast<const T*>(bits));
  }

 private:
  // Makes infinity the largest key, and so those of NaN negative.
  static constexpr uint16_t kWrap = 0x7fff - (std::is_same_v<T, F16> ? 0x7c00 : 0x7f80);
};

template <>
class Absmax<float> {
 public:
  static Floats of_nothing() { return Floats{}; }
  static ROCD_INLINE Floats keys(const float* values) { return abs(load(values)); }
  static ROCD_INLINE Floats larger(Floats a, Floats b) { return max_number(a, b); }
  static Floats magnitudes(Floats keys) { return keys; }
};

}  // namespace rocd::impl::cpu
