// The kernels: a row for each. They are built, chosen, tuned and tested from these rows.
#pragma once

#include "common/types.hpp"

namespace rocd::impl::gpu {

// A module is a folder with a kernels.hip, and a code object that is loaded on first use.
#define ROCD_GPU_MODULES(M, X) \
  M(attention, X) M(backward, X) M(gemm, X) M(four_bit, X) M(weights, X)

// X(module, kernel, name, types, implementation, the rest of its KernelRow)
// Among the kernels of an operation and Rows, the first that applies is tried first. Each type of
// each row costs compile time on every target.
// clang-format off
#define ROCD_GPU_attention(X)                                                                      \
  X(attention, kAttention64, attention_64, UP_TO_F32, Forward, ROCD_GPU_FORWARD(kMany, 64))        \
  X(attention, kAttention128, attention_128, UP_TO_F32, Forward, ROCD_GPU_FORWARD(kMany, 128))     \
  X(attention, kAttention256, attention_256, 16_BIT, Forward, ROCD_GPU_FORWARD(kMany, 256))        \
  X(attention, kDecode64, decode_64, 16_BIT, Forward, ROCD_GPU_FORWARD(kFew, 64))                  \
  X(attention, kDecode128, decode_128, 16_BIT, Forward, ROCD_GPU_FORWARD(kFew, 128))               \
  X(attention, kGeneral64, attention_general_64, 16_BIT, Forward,                                 \
    ROCD_GPU_FORWARD(kMany, 64), true)                                                             \
  X(attention, kGeneral128, attention_general_128, UP_TO_F32, Forward,                             \
    ROCD_GPU_FORWARD(kMany, 128), true)                                                            \
  X(attention, kGeneral256, attention_general_256, 16_BIT, Forward,                                \
    ROCD_GPU_FORWARD(kMany, 256), true)                                                            \
  X(attention, kDecodeGeneral64, decode_general_64, 16_BIT, Forward,                               \
    ROCD_GPU_FORWARD(kFew, 64), true)                                                              \
  X(attention, kDecodeGeneral128, decode_general_128, 16_BIT, Forward,                             \
    ROCD_GPU_FORWARD(kFew, 128), true)                                                             \
  X(attention, kLatent, decode_latent, 16_BIT, Latent, ROCD_GPU_FORWARD(kFew, 576), true)          \
  X(attention, kAttentionMap, attention_map, ANY, MapMask<AttentionArguments>, 0)                  \
  X(attention, kAttentionCombine, attention_combine, ANY, AttentionCombine, 0)

#define ROCD_GPU_backward(X)                                                                       \
  X(backward, kBackwardSetup, backward_setup, ANY, BackwardSetup, 0)                               \
  X(backward, kBackward64, backward_64, 16_BIT, Backward, ROCD_GPU_BACKWARD(64))                   \
  X(backward, kBackward128, backward_128, UP_TO_F32, Backward, ROCD_GPU_BACKWARD(128))             \
  X(backward, kBackward256, backward_256, 16_BIT, Backward, ROCD_GPU_BACKWARD(256))                \
  X(backward, kBackwardGeneral64, backward_general_64, 16_BIT, Backward,                           \
    ROCD_GPU_BACKWARD(64), true)                                                                   \
  X(backward, kBackwardGeneral128, backward_general_128, UP_TO_F32, Backward,                      \
    ROCD_GPU_BACKWARD(128), true)                                                                  \
  X(backward, kBackwardGeneral256, backward_general_256, 16_BIT, Backward,                         \
    ROCD_GPU_BACKWARD(256), true)                                                                  \
  X(backward, kBackwardMap, backward_map, ANY, MapMask<BackwardArguments>, 0)                      \
  X(backward, kBackwardSinks, backward_sinks, ANY, BackwardSinks, 0)                               \
  X(backward, kBackwardCombine, backward_combine, ANY, BackwardCombine, 0)                         \
  X(backward, kLargeQueries, backward_large_queries, ANY, BackwardLargeRows<kQueries>, 0)          \
  X(backward, kLargeKeys, backward_large_keys, ANY, BackwardLargeRows<kKeys>, 0)

#define ROCD_GPU_gemm(X)                                                                           \
  X(gemm, kGemm, gemm, UP_TO_F64, DenseGemm, ROCD_OP_GEMM, Rows::kMany, Kernel::kGemmReduce)       \
  X(gemm, kGemmSkinny, gemm_skinny, UP_TO_F32, DenseGemm,                                          \
    ROCD_OP_GEMM, Rows::kFew, Kernel::kGemmReduce)                                                 \
  X(gemm, kGemmReduce, gemm_reduce, ANY, GemmReduce, 0)                                            \
  X(gemm, kCopyMatrix, copy_matrix, ANY, CopyMatrix, 0)

#define ROCD_GPU_four_bit(X)                                                                       \
  X(four_bit, kQuantize, quantize_blocks, ANY, Quantize, ROCD_OP_QUANTIZE_4BIT)                    \
  X(four_bit, kDequantize, dequantize_blocks, ANY, Dequantize, ROCD_OP_DEQUANTIZE_4BIT)            \
  X(four_bit, kMatvec4Bit, matvec_4bit, UP_TO_F32, Matvec, ROCD_OP_MATMUL_4BIT, Rows::kOne)        \
  X(four_bit, kMatmul4Bit, matmul_4bit, UP_TO_F32, QuantizedGemm,                                  \
    ROCD_OP_MATMUL_4BIT, Rows::kMany, Kernel::kGemmReduce)                                         \
  X(four_bit, kMatmul4BitSkinny, matmul_4bit_skinny, 16_BIT, QuantizedGemm,                        \
    ROCD_OP_MATMUL_4BIT, Rows::kFew, Kernel::kGemmReduce)

#define ROCD_GPU_weights(X)                                                                        \
  X(weights, kOrderColumns, order_columns, ANY, OrderColumns, 0)                                   \
  X(weights, kImportTiles, import_tiles, ANY, ImportTiles, ROCD_OP_IMPORT_WEIGHTS)                 \
  X(weights, kDecodeTiles, decode_tiles, ANY, DecodeTiles, ROCD_OP_DEQUANTIZE)                     \
  X(weights, kEncodeGroups, encode_groups, ANY, EncodeGroups, ROCD_OP_QUANTIZE)                    \
  X(weights, kRoutePairs, route_pairs, ANY, RoutePairs, 0)                                         \
  X(weights, kGatherRows, gather_rows, ANY, GatherRows, 0)                                         \
  X(weights, kQuantizedRow, quantized_row, UP_TO_F32, QuantizedRows,                               \
    ROCD_OP_MATMUL_QUANTIZED, Rows::kOne)                                                          \
  X(weights, kQuantizedSkinny, quantized_skinny, UP_TO_F32, QuantizedRows,                         \
    ROCD_OP_MATMUL_QUANTIZED, Rows::kFew, Kernel::kQuantizedReduce)                                \
  X(weights, kQuantizedSquare, matmul_quantized, UP_TO_F32, QuantizedSquare,                       \
    ROCD_OP_MATMUL_QUANTIZED, Rows::kMany, Kernel::kQuantizedReduce)                               \
  X(weights, kQuantizedReduce, quantized_reduce, ANY, QuantizedReduce, 0)

#define ROCD_GPU_FORWARD(rows, head) \
  ROCD_OP_ATTENTION_FORWARD, Rows::rows, Kernel::kAttentionCombine, head
#define ROCD_GPU_BACKWARD(head) \
  ROCD_OP_ATTENTION_BACKWARD, Rows::kMany, Kernel::kBackwardCombine, head

// A row's entry points: Y(name, kernel, type, implementation). Unless it reads the type from its
// arguments, the implementation is a template of the kernel and the type.
#define ROCD_GPU_ANY(Y, name, kernel, Code) Y(rocd_##name, kernel, kAnyType, Code)
#define ROCD_GPU_TYPED(Y, name, kernel, Code, type) \
  Y(rocd_##name, kernel, type, Code<Kernel::kernel, type>)  // NOLINT(bugprone-macro-parentheses)
#define ROCD_GPU_16_BIT(Y, name, kernel, Code)                 \
  ROCD_GPU_TYPED(Y, name##_f16, kernel, Code, ROCD_TYPE_F16)   \
  ROCD_GPU_TYPED(Y, name##_bf16, kernel, Code, ROCD_TYPE_BF16)
#define ROCD_GPU_UP_TO_F32(Y, name, kernel, Code) \
  ROCD_GPU_16_BIT(Y, name, kernel, Code) ROCD_GPU_TYPED(Y, name##_f32, kernel, Code, ROCD_TYPE_F32)
#define ROCD_GPU_UP_TO_F64(Y, name, kernel, Code) \
  ROCD_GPU_UP_TO_F32(Y, name, kernel, Code) ROCD_GPU_TYPED(Y, name##_f64, kernel, Code, ROCD_TYPE_F64)
// clang-format on

#define ROCD_GPU_ROWS_OF(module, X) ROCD_GPU_##module(X)
#define ROCD_GPU_KERNELS(X) ROCD_GPU_MODULES(ROCD_GPU_ROWS_OF, X)

#define ROCD_GPU_ROW(module, kernel, ...) kernel,
enum class Kernel { ROCD_GPU_KERNELS(ROCD_GPU_ROW) };
#undef ROCD_GPU_ROW

#define ROCD_GPU_ROW(module, X) module,
enum class Module { ROCD_GPU_MODULES(ROCD_GPU_ROW, ) };
#undef ROCD_GPU_ROW

inline constexpr auto kNoKernel = static_cast<Kernel>(-1);

/// A kernel that reads the type from its arguments.
inline constexpr rocd_type kAnyType = -1;

/// The number of rows that a kernel's tile is laid out for.
enum class Rows { kMany, kFew, kOne };

struct KernelRow {
  Module module;
  rocd_op op;  ///< 0 for a pass, which runs before or after another kernel.
  Rows rows = Rows::kMany;
  Kernel merge = kNoKernel;  ///< The pass that adds up its sums, if they can be split.
  int head = 0;              ///< The head size of its tile.
  /// Attention with a mask, a bias, ALiBi, converted k and v, or softcap in backward. They have
  /// kernels of their own, so that other calls pay no register for them.
  bool is_general = false;
};

#define ROCD_GPU_ROW(module, kernel, name, types, Code, ...) {Module::module, __VA_ARGS__},
inline constexpr KernelRow kKernelRows[] = {ROCD_GPU_KERNELS(ROCD_GPU_ROW)};
#undef ROCD_GPU_ROW

constexpr const KernelRow& row_of(Kernel kernel) { return kKernelRows[static_cast<int>(kernel)]; }

struct EntryPoint {
  const char* name;
  Kernel kernel;
  rocd_type type;
};

#define ROCD_GPU_POINT(name, kernel, type, ...) {#name, Kernel::kernel, type},
#define ROCD_GPU_ROW(module, kernel, name, types, Code, ...) \
  ROCD_GPU_##types(ROCD_GPU_POINT, name, kernel, Code)
inline constexpr EntryPoint kEntryPoints[] = {ROCD_GPU_KERNELS(ROCD_GPU_ROW)};
#undef ROCD_GPU_ROW
#undef ROCD_GPU_POINT

// A module's kernels.hip ends with ROCD_GPU_module(ROCD_GPU_DEFINE).
#define ROCD_GPU_DEFINE_POINT(name, kernel, type, ...)  \
  using name##_code = __VA_ARGS__;                      \
  static_assert(name##_code::kThreads <= kMostThreads); \
  ROCD_GPU_ENTRY(name, name##_code)
#define ROCD_GPU_DEFINE(module, kernel, name, types, Code, ...) \
  ROCD_GPU_##types(ROCD_GPU_DEFINE_POINT, name, kernel, Code)

}  // namespace rocd::impl::gpu
