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

/// Those that have a rocd_type come first, in its order.
inline constexpr DataType kDataTypes[] = {{"f64", "F64", ROCD_DTYPE_F64, 52, 1e-12},
                                          {"f32", "F32", ROCD_DTYPE_F32, 23, 1e-4},
                                          {"f16", "F16", ROCD_DTYPE_F16, 10, 4e-3},
                                          {"bf16", "BF16", ROCD_DTYPE_BF16, 7, 2e-2},
                                          // Kernels decode these two. To all else they are bytes.
                                          {"f8_e4m3fn", "F8_E4M3", ROCD_DTYPE_E4M3FN},
                                          {"f8_e8m0fnu", "F8_E8M0", ROCD_DTYPE_E8M0},
                                          {"i64", "I64", ROCD_DTYPE_I64},
                                          {"i32", "I32", ROCD_DTYPE_I32},
                                          {"u8", "U8", ROCD_DTYPE_U8},
                                          {"bool", "BOOL", ROCD_DTYPE_BOOL}};

/// Of the types that a problem can have. Whatever branches on one asserts this, so that a new type
/// cannot pass for the last.
inline constexpr rocd_type kTypeCount = [] {
  rocd_type count = 0;
  for (const DataType& type : kDataTypes) count += type.tolerance > 0 ? 1 : 0;
  return count;
}();

constexpr int64_t type_bytes(rocd_type type) { return kDataTypes[type].bytes(); }

/// The built-in kernels have them all. A new feature moves this only once they do.
inline constexpr uint32_t kAllFeatures = 2 * ROCD_FEATURE_WINDOWED_PAGES - 1;

/// Of a GEMM's `out` and `c`.
constexpr rocd_type result_type(const rocd_problem& problem) {
  return (problem.features & ROCD_FEATURE_F32_RESULT) != 0 ? ROCD_TYPE_F32 : problem.type;
}

}  // namespace rocd::impl
