// Names and derived facts of a validated problem. The problem itself is the plug-in ABI's struct.
#pragma once

#include <rocm_dispatch/provider.h>

#include <cstdint>
#include <iterator>
#include <string>

namespace rocd::impl {

using Problem = rocd_problem;

inline constexpr rocd_op kOps[] = {
    ROCD_OP_ATTENTION_FORWARD, ROCD_OP_ATTENTION_BACKWARD, ROCD_OP_GEMM,
    ROCD_OP_QUANTIZE_4BIT,     ROCD_OP_DEQUANTIZE_4BIT,    ROCD_OP_MATMUL_4BIT};
inline constexpr rocd_type kTypes[] = {ROCD_TYPE_F64, ROCD_TYPE_F32, ROCD_TYPE_F16, ROCD_TYPE_BF16};

/// Indexed by rocd_type.
inline constexpr rocd_dtype kDtypes[] = {ROCD_DTYPE_F64, ROCD_DTYPE_F32, ROCD_DTYPE_F16,
                                         ROCD_DTYPE_BF16};

/// The size of a table indexed by operation.
inline constexpr rocd_op kOpLimit = kOps[std::size(kOps) - 1] + 1;

constexpr bool is_op(rocd_op op) { return op >= kOps[0] && op < kOpLimit; }

const char* op_name(rocd_op op);        ///< "attention_forward", as in case files.
const char* type_name(rocd_type type);  ///< "bf16"
std::string feature_names(uint32_t features);

constexpr int64_t type_bytes(rocd_type type) {
  return type == ROCD_TYPE_F64 ? 8 : type == ROCD_TYPE_F32 ? 4 : 2;
}

/// Only GEMM is defined for f64.
constexpr bool is_defined(rocd_op op, rocd_type type) {
  return op == ROCD_OP_GEMM || type != ROCD_TYPE_F64;
}

/// One line for logs and messages: "gemm f32, batch 1, M 64, N 32, K 16".
std::string summary(const Problem& problem);

std::string device_name(rocd_device device);  ///< "cpu" or "gpu:0"

}  // namespace rocd::impl
