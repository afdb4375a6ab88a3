#include "dispatch/trial/elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace rocd::impl {

uint64_t encode(double value, rocd_dtype dtype) {
  if (dtype.code == ROCD_CODE_UINT || dtype.code == ROCD_CODE_INT) {
    return static_cast<uint64_t>(value);
  }
  if (dtype.bits == 64) return std::bit_cast<uint64_t>(value);
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (dtype.bits == 32) return bits;
  if (dtype.code == ROCD_CODE_BFLOAT) return bits >> 16;
  const uint32_t sign = bits >> 16 & 0x8000;
  return std::abs(value) < 0x1p-14 ? sign : sign | (((bits & 0x7fffffff) >> 13) - (112 << 10));
}

double decode(const unsigned char* element, rocd_dtype dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, dtype.bits / 8);
  if (dtype.code == ROCD_CODE_UINT) return static_cast<double>(bits);
  if (dtype.bits == 64) return std::bit_cast<double>(bits);
  if (dtype.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (dtype.code == ROCD_CODE_BFLOAT)
    return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const double sign = (bits & 0x8000) != 0 ? -1 : 1;
  if (exponent == 31) return (bits & 1023) != 0 ? NAN : sign * INFINITY;
  const auto significand = static_cast<double>((bits & 1023) | (exponent != 0 ? 1024 : 0));
  return std::ldexp(sign * significand, std::max(exponent, 1) - 25);
}

}  // namespace rocd::impl
