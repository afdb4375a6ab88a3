// The element types: a row for each.
#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd::impl {

struct DataType {
  const char* name;
  const char* safetensors;
  rocd_dtype dtype;
  int fraction_bits = 0;  ///< 0 for an integer.
  /// Relative to the largest expected value. It catches a broken library, not a slightly loose one.
  double tolerance = 0;

  [[nodiscard]] constexpr int64_t bytes() const { return dtype.bits / 8; }
};

/// Those that a problem can have come first, in the order of rocd_type.
inline constexpr DataType kDataTypes[] = {
    {"f64", "F64", ROCD_DTYPE_F64, 52, 1e-12},
    {"f32", "F32", ROCD_DTYPE_F32, 23, 1e-4},
    {"f16", "F16", ROCD_DTYPE_F16, 10, 4e-3},
    {"bf16", "BF16", ROCD_DTYPE_BF16, 7, 2e-2},
    {"i64", "I64", ROCD_DTYPE_I64},
    {"i32", "I32", ROCD_DTYPE_I32},
    {"u8", "U8", ROCD_DTYPE_U8},
    // Only weights have these, whose kernels decode them. To all else they are bytes.
    {"f8_e4m3fn", "F8_E4M3", ROCD_DTYPE_E4M3FN},
    {"f8_e8m0fnu", "F8_E8M0", ROCD_DTYPE_E8M0}};

/// Whatever branches on a rocd_type asserts this, so that a new type cannot pass for the last one.
inline constexpr rocd_type kTypeCount = [] {
  rocd_type count = 0;
  for (const DataType& type : kDataTypes) count += type.tolerance > 0 ? 1 : 0;
  return count;
}();

constexpr int64_t type_bytes(rocd_type type) { return kDataTypes[type].bytes(); }

}  // namespace rocd::impl
