#include "ops/types.hpp"

#include <cmath>
#include <cstring>

#include "support/error.hpp"

namespace rocd::impl {

const DataType& type_named(std::string_view name, std::string_view what,
                           const char* DataType::* column) {
  std::vector<std::string> known;
  for (const DataType& type : kDataTypes) {
    if (known.emplace_back(type.*column) == name) return type;
  }
  reject("{} has dtype {}, expected one of {}", what, quote(name), join(known));
}

std::string dtype_text(rocd_dtype dtype) {
  // By DLPack's codes. From kFirstSized on, a name implies the width.
  constexpr const char* kNames[] = {
      "i",       "u",           "f",          "handle",         "bf",        "complex",
      "bool",    "f8_e3m4",     "f8_e4m3",    "f8_e4m3b11fnuz", "f8_e4m3fn", "f8_e4m3fnuz",
      "f8_e5m2", "f8_e5m2fnuz", "f8_e8m0fnu", "f6_e2m3fn",      "f6_e3m2fn", "f4_e2m1fn"};
  constexpr int kFirstSized = 6;
  if (dtype.code >= std::size(kNames)) {
    return text("(code {}, bits {}, lanes {})", int{dtype.code}, int{dtype.bits}, dtype.lanes);
  }
  return text("{}{}{}", kNames[dtype.code],
              dtype.code < kFirstSized ? std::to_string(dtype.bits) : "",
              dtype.lanes != 1 ? text("x{}", dtype.lanes) : "");
}

double decode(const void* element, const DataType& type) {
  const int width = type.dtype.bits, places = type.fraction_bits;
  uint64_t bits = 0;
  std::memcpy(&bits, element, type.bytes());
  if (type.dtype.code == ROCD_CODE_UINT) return static_cast<double>(bits);
  const int64_t extended = static_cast<int64_t>(bits << (64 - width)) >> (64 - width);
  if (places == 0) return static_cast<double>(extended);

  const int bias = exponent_bias(type);
  const auto exponent = static_cast<int>(bits >> places & (2 * bias + 1));
  const uint64_t one = uint64_t{1} << places, fraction = bits & (one - 1);
  const double sign = extended < 0 ? -1 : 1;
  if (exponent > 2 * bias) return fraction != 0 ? NAN : sign * INFINITY;
  const uint64_t significand = exponent != 0 ? one + fraction : 2 * fraction;
  return sign * std::ldexp(static_cast<double>(significand), exponent - bias - places);
}

void encode(double value, const DataType& type, void* element) {
  constexpr int kPlaces = 52, kBias = 1023;
  uint64_t bits = 0;
  if (type.fraction_bits == 0) {
    bits = static_cast<int64_t>(value);
  } else {
    const auto magnitude = std::bit_cast<uint64_t>(std::abs(value));
    const uint64_t rebias = uint64_t{kBias} - exponent_bias(type);
    if (magnitude >> kPlaces > rebias) {
      bits = (magnitude - (rebias << kPlaces)) >> (kPlaces - type.fraction_bits);
    }
    if (std::signbit(value)) bits |= uint64_t{1} << (type.dtype.bits - 1);
  }
  std::memcpy(element, &bits, type.bytes());
}

}  // namespace rocd::impl
