// Looking up the rows of common/types.hpp, and single elements as doubles.
#pragma once

#include <array>
#include <bit>
#include <numeric>
#include <string>
#include <string_view>

#include "common/types.hpp"

namespace rocd::impl {

inline constexpr auto kTypes = [] {
  std::array<rocd_type, kTypeCount> types{};
  std::iota(types.begin(), types.end(), 0);
  return types;
}();

inline constexpr uint32_t kUsualTypes =
    ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F16) | ROCD_BIT(ROCD_TYPE_BF16);

constexpr const char* type_name(rocd_type type) { return kDataTypes[type].name; }

constexpr bool same_dtype(rocd_dtype a, rocd_dtype b) {
  return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

constexpr int exponent_bias(const DataType& type) {
  return (1 << (type.dtype.bits - type.fraction_bits - 2)) - 1;
}

/// For a type that has a row.
constexpr const DataType& data_type(rocd_dtype dtype) {
  const DataType* row = kDataTypes;
  while (!same_dtype(row->dtype, dtype)) ++row;
  return *row;
}

inline constexpr const DataType& kF32 = data_type(ROCD_DTYPE_F32);
inline constexpr const DataType& kI64 = data_type(ROCD_DTYPE_I64);
inline constexpr const DataType& kI32 = data_type(ROCD_DTYPE_I32);
inline constexpr const DataType& kU8 = data_type(ROCD_DTYPE_U8);
inline constexpr const DataType& kBool = data_type(ROCD_DTYPE_BOOL);
inline constexpr const DataType& kE4m3 = data_type(ROCD_DTYPE_E4M3FN);
inline constexpr const DataType& kE8m0 = data_type(ROCD_DTYPE_E8M0);

/// Throws ROCD_INVALID_ARGUMENT, saying that `what` has no such type. `column` is how it is spelt.
const DataType& type_named(std::string_view name, std::string_view what,
                           const char* DataType::* column = &DataType::name);

/// Of any DLPack type.
std::string dtype_text(rocd_dtype dtype);

/// `element` need not be aligned.
double decode(const void* element, const DataType& type);

/// Truncates, and flushes what would be subnormal. The value must be in the type's range.
void encode(double value, const DataType& type, void* element);

}  // namespace rocd::impl
