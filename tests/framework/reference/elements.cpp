#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "framework/reference/reference.hpp"

namespace rocd::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A 16-bit floating-point format.
struct Narrow {
  int fraction_bits;
  int bias;

  [[nodiscard]] int infinity_bits() const { return (2 * bias + 1) << fraction_bits; }
};

Narrow narrow(Type type) { return type == Type::f16 ? Narrow{10, 15} : Narrow{7, 127}; }

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

uint16_t narrow_bits(Narrow format, double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return 0x7fff;
  if (magnitude >= power_of_two(format.bias + 1)) return sign | format.infinity_bits();
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023, 1 - format.bias);
  const long significand = std::lrint(magnitude * power_of_two(format.fraction_bits - exponent));
  // The leading bit, and any carry out of the rounding, add to the exponent field.
  return sign | (((exponent + format.bias - 1) << format.fraction_bits) + significand);
}

double narrow_value(Narrow format, uint16_t bits) {
  const double sign = (bits & 0x8000) != 0 ? -1 : 1;
  const int magnitude = bits & 0x7fff;
  if (magnitude > format.infinity_bits()) return std::numeric_limits<double>::quiet_NaN();
  if (magnitude == format.infinity_bits()) return sign * kInfinity;
  const int field = std::max(magnitude >> format.fraction_bits, 1);
  const int significand = magnitude - ((field - 1) << format.fraction_bits);
  return sign * significand * power_of_two(field - format.bias - format.fraction_bits);
}

double e4m3_value(uint8_t bits) {
  const int magnitude = bits & 0x7f, field = magnitude / 8, fraction = magnitude % 8;
  if (magnitude == 0x7f) return std::numeric_limits<double>::quiet_NaN();
  const double value = field == 0 ? fraction * 0x1p-9 : (8 + fraction) * power_of_two(field - 10);
  return bits == magnitude ? value : -value;
}

/// What is too large becomes NaN.
uint8_t e4m3_bits(double value) {
  if (!(std::abs(value) < 464)) return 0x7f;
  const int exponent = std::max(std::ilogb(value), -6);
  const long significand = std::lrint(std::abs(value) * power_of_two(3 - exponent));
  return (std::signbit(value) ? 0x80 : 0) | ((exponent + 6) * 8 + significand);
}

template <class T>
T read(const void* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T>
void write(void* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

char* address(const View& view, const std::array<int64_t, 4>& index) {
  int64_t offset = 0;
  for (std::size_t d = 0; d < index.size(); ++d) offset += index[d] * view.stride[d];
  return static_cast<char*>(const_cast<void*>(view.data)) + offset * size_of(view.type);
}

}  // namespace

int64_t size_of(Type type) {
  constexpr int64_t kSizes[] = {8, 4, 2, 2, 4, 1, 1, 1};
  return kSizes[static_cast<int>(type)];
}

double epsilon(Type type) {
  constexpr double kEpsilons[] = {0x1p-52, 0x1p-23, 0x1p-10, 0x1p-7, 0, 0, 0, 0x1p-3};
  return kEpsilons[static_cast<int>(type)];
}

double rounded(Type type, double value) {
  double element = 0;
  store(type, &element, value);
  return load(type, &element);
}

double load(Type type, const void* element) {
  switch (type) {
    case Type::f64:
      return read<double>(element);
    case Type::f32:
      return read<float>(element);
    case Type::i32:
      return read<int32_t>(element);
    case Type::u8:
    case Type::boolean:
      return read<uint8_t>(element);
    case Type::e4m3:
      return e4m3_value(read<uint8_t>(element));
    default:
      return narrow_value(narrow(type), read<uint16_t>(element));
  }
}

void store(Type type, void* element, double value) {
  switch (type) {
    case Type::f64:
      return write(element, value);
    case Type::f32:
      return write(element, static_cast<float>(value));
    case Type::i32:
      return write(element, static_cast<int32_t>(value));
    case Type::u8:
    case Type::boolean:
      return write(element, static_cast<uint8_t>(value));
    case Type::e4m3:
      return write(element, e4m3_bits(value));
    default:
      return write(element, narrow_bits(narrow(type), value));
  }
}

double View::get(int64_t i, int64_t j, int64_t k, int64_t l) const {
  return load(type, address(*this, {i, j, k, l}));
}

void View::set(const std::array<int64_t, 4>& index, double value) const {
  store(type, address(*this, index), value);
}

}  // namespace rocd::reference
