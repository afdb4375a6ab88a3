// The kernels of a code object. They are built from this table, and the provider plans from it.
#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd::impl::gpu {

enum class Kernel {
  kAttention64,
  kAttention128,
  kAttention256,
  kDecode64,
  kDecode128,
  kAttentionCombine,
  kBackwardSetup,
  kBackward64,
  kBackward128,
  kBackward256,
  kBackwardCombine,
  kLargeQueries,
  kLargeKeys,
  kGemm,
  kGemmSkinny,
  kGemmReduce,
  kCopyMatrix,
  kQuantize,
  kDequantize,
  kMatvec4Bit,
  kMatmul4Bit,
  kMatmul4BitSkinny
};

/// A kernel that reads the type from its arguments.
inline constexpr rocd_type kAnyType = -1;

// X(name, kernel, type). Every line costs compile time on every target.
// clang-format off
#define ROCD_GPU_16_BIT(X, name, kernel)                        \
  X(name##_f16, kernel, ROCD_TYPE_F16)                          \
  X(name##_bf16, kernel, ROCD_TYPE_BF16)
#define ROCD_GPU_UP_TO_F32(X, name, kernel)                     \
  ROCD_GPU_16_BIT(X, name, kernel)                              \
  X(name##_f32, kernel, ROCD_TYPE_F32)
#define ROCD_GPU_ENTRY_POINTS(X)                                \
  ROCD_GPU_UP_TO_F32(X, rocd_attention_64, kAttention64)        \
  ROCD_GPU_UP_TO_F32(X, rocd_attention_128, kAttention128)      \
  ROCD_GPU_16_BIT(X, rocd_attention_256, kAttention256)         \
  ROCD_GPU_16_BIT(X, rocd_decode_64, kDecode64)                 \
  ROCD_GPU_16_BIT(X, rocd_decode_128, kDecode128)               \
  X(rocd_attention_combine, kAttentionCombine, kAnyType)        \
  X(rocd_backward_setup, kBackwardSetup, kAnyType)              \
  ROCD_GPU_16_BIT(X, rocd_backward_64, kBackward64)             \
  ROCD_GPU_UP_TO_F32(X, rocd_backward_128, kBackward128)        \
  ROCD_GPU_16_BIT(X, rocd_backward_256, kBackward256)           \
  X(rocd_backward_combine, kBackwardCombine, kAnyType)          \
  X(rocd_backward_large_queries, kLargeQueries, kAnyType)       \
  X(rocd_backward_large_keys, kLargeKeys, kAnyType)             \
  ROCD_GPU_UP_TO_F32(X, rocd_gemm, kGemm)                       \
  X(rocd_gemm_f64, kGemm, ROCD_TYPE_F64)                        \
  ROCD_GPU_UP_TO_F32(X, rocd_gemm_skinny, kGemmSkinny)          \
  X(rocd_gemm_reduce, kGemmReduce, kAnyType)                    \
  X(rocd_copy_matrix, kCopyMatrix, kAnyType)                    \
  X(rocd_quantize, kQuantize, kAnyType)                         \
  X(rocd_dequantize, kDequantize, kAnyType)                     \
  ROCD_GPU_UP_TO_F32(X, rocd_matvec_4bit, kMatvec4Bit)          \
  ROCD_GPU_UP_TO_F32(X, rocd_matmul_4bit, kMatmul4Bit)          \
  ROCD_GPU_16_BIT(X, rocd_matmul_4bit_skinny, kMatmul4BitSkinny)
// clang-format on

struct EntryPoint {
  const char* name;
  Kernel kernel;
  rocd_type type;
};

#define ROCD_GPU_DESCRIBE(name, kernel, type) {#name, Kernel::kernel, type},
inline constexpr EntryPoint kEntryPoints[] = {ROCD_GPU_ENTRY_POINTS(ROCD_GPU_DESCRIBE)};
#undef ROCD_GPU_DESCRIBE

}  // namespace rocd::impl::gpu
