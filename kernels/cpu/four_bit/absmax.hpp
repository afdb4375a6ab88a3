// The greatest magnitude among values, of which NaN is the greatest of all.
#pragma once

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {

// A vector of values becomes a vector of keys, which `larger` combines and `magnitudes` turns into
// one f32 for each 32 bits. Magnitudes keep their order as integers, so 16-bit ones are not
// widened.
template <class T>
class Absmax {
 public:
  static ROCD_INLINE Floats keys(const T* values) {
    return std::bit_cast<Floats>(load(reinterpret_cast<const uint16_t*>(values)) & 0x7fff);
  }

  static ROCD_INLINE Floats larger(Floats a, Floats b) {
    const auto first = std::bit_cast<Vector<int16_t>>(a);
    const auto second = std::bit_cast<Vector<int16_t>>(b);
    return std::bit_cast<Floats>(first > second ? first : second);
  }

  static ROCD_INLINE Floats magnitudes(Floats keys) {
    const Floats both = larger(keys, std::bit_cast<Floats>(std::bit_cast<Words>(keys) >> 16));
    uint16_t bits[kLanes];
    store_narrowed(std::bit_cast<Ints>(std::bit_cast<Words>(both) & 0xffff), bits);
    return load_real(reinterpret_cast<const T*>(bits));
  }
};

template <>
class Absmax<float> {
 public:
  static ROCD_INLINE Floats keys(const float* values) { return abs(load(values)); }
  static ROCD_INLINE Floats larger(Floats a, Floats b) {
    const auto first = std::bit_cast<Ints>(a);
    const auto second = std::bit_cast<Ints>(b);
    return std::bit_cast<Floats>(first > second ? first : second);
  }
  static Floats magnitudes(Floats keys) { return keys; }
};

}  // namespace rocd::impl::cpu
