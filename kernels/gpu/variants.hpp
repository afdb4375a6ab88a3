// Which kernels a code object holds, and their shapes on each family of GPUs. The kernels are built
// from this table and the provider plans from it.
#pragma once

#include "gpu/arguments.hpp"

namespace rocd::impl::gpu {

/// GPUs that have the same matrix instructions.
enum class Family : int32_t {
  kVector,  ///< None.
  kCdna1,   ///< gfx908
  kCdna2,   ///< gfx90a and gfx942
  kCdna4,   ///< gfx950
  kRdna3,   ///< gfx11
  kRdna4    ///< gfx12
};

struct Target {
  Family family;
  int32_t wave;

  [[nodiscard]] constexpr bool is_cdna() const {
    return family == Family::kCdna1 || family == Family::kCdna2 || family == Family::kCdna4;
  }

  [[nodiscard]] constexpr bool has_matrix_cores(rocd_type type) const {
    if (type == ROCD_TYPE_F64) return is_cdna() && family != Family::kCdna1;
    return type == ROCD_TYPE_F32 ? is_cdna() : family != Family::kVector;
  }

  /// The columns of one fragment of sums. It has 16 rows everywhere.
  [[nodiscard]] constexpr int fragment_columns(rocd_type type) const {
    return has_matrix_cores(type) ? 16 : 8;
  }
};

/// Exported by each code object as kInterfaceSymbol, so that the provider can read it from the
/// file.
struct Interface {
  uint32_t version;
  Target target;
};

inline constexpr char kInterfaceSymbol[] = "rocd_gpu_interface";

/// Raise it whenever an argument struct, the table below or a shape changes.
inline constexpr uint32_t kInterfaceVersion = 6;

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
  kGemm,
  kGemmSkinny,
  kGemmReduce,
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
#define ROCD_GPU_VARIANTS(X)                                    \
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
  ROCD_GPU_UP_TO_F32(X, rocd_gemm, kGemm)                       \
  X(rocd_gemm_f64, kGemm, ROCD_TYPE_F64)                        \
  ROCD_GPU_UP_TO_F32(X, rocd_gemm_skinny, kGemmSkinny)          \
  X(rocd_gemm_reduce, kGemmReduce, kAnyType)                    \
  X(rocd_quantize, kQuantize, kAnyType)                         \
  X(rocd_dequantize, kDequantize, kAnyType)                     \
  ROCD_GPU_UP_TO_F32(X, rocd_matvec_4bit, kMatvec4Bit)          \
  ROCD_GPU_UP_TO_F32(X, rocd_matmul_4bit, kMatmul4Bit)          \
  ROCD_GPU_16_BIT(X, rocd_matmul_4bit_skinny, kMatmul4BitSkinny)
// clang-format on

struct Variant {
  const char* name;
  Kernel kernel;
  rocd_type type;
};

#define ROCD_GPU_DESCRIBE(name, kernel, type) {#name, Kernel::kernel, type},
inline constexpr Variant kVariants[] = {ROCD_GPU_VARIANTS(ROCD_GPU_DESCRIBE)};
#undef ROCD_GPU_DESCRIBE

inline constexpr int kMostThreads = 256;

struct AttentionShape {
  int head;  ///< Narrower heads are padded with zeros.
  int waves;
  int wave_rows;
  int keys;             ///< Per tile.
  bool queries_in_lds;  ///< Otherwise in registers.
  bool any_head;        ///< Takes wider heads too, `head` columns at a time.
  bool dropout = true;

  [[nodiscard]] constexpr int rows() const { return waves * wave_rows; }
};

/// Each is the largest that fits the registers without spilling, and 64 KiB of LDS.
constexpr AttentionShape attention_shape(Kernel kernel, rocd_type type, Target target) {
  const bool matrix = target.has_matrix_cores(type);
  const bool narrow = kernel == Kernel::kAttention64 || kernel == Kernel::kDecode64;
  const int head = narrow ? 64 : kernel == Kernel::kAttention256 ? 256 : 128;
  if (kernel == Kernel::kDecode64 || kernel == Kernel::kDecode128) {
    return {head,
            matrix && target.wave == 64 ? 1 : 2,
            target.fragment_columns(type),
            32,
            !matrix,
            false,
            false};
  }
  const int head_bytes = head * (type == ROCD_TYPE_F32 ? 4 : 2);
  if (head_bytes == 512) return {head, 4, 16, 32, !target.is_cdna() || !matrix, true};
  if (!matrix) return {head, 4, 32, 32, true, false};
  // gfx908 has half the registers of later CDNA, and two waves per SIMD are worth more than rows.
  if (target.family == Family::kCdna1 && head_bytes == 256) return {head, 4, 16, 32, false, false};
  if (target.is_cdna()) return {head, 4, 32, type == ROCD_TYPE_F32 ? 32 : 64, false, false};
  if (narrow && target.family == Family::kRdna4) return {head, 4, 32, 64, false, false};
  return {head, 8, 16, 64, false, false};
}

struct BackwardShape {
  int head;  ///< The columns of a gradient that one workgroup sums.
  int waves;
  int wave_rows;
  int swept;  ///< Rows of the other side, per tile.
  bool
      streamed;  ///< Takes any head. Otherwise a wave holds its rows of both operands in registers.

  [[nodiscard]] constexpr int rows() const { return waves * wave_rows; }
};

/// Likewise the largest that fit.
constexpr BackwardShape backward_shape(Kernel kernel, rocd_type type, Target target) {
  const int head = kernel == Kernel::kBackward64 ? 64 : kernel == Kernel::kBackward128 ? 128 : 256;
  const bool resident = target.has_matrix_cores(type) && type != ROCD_TYPE_F32 &&
                        head <= (target.family == Family::kRdna3 ? 64 : 128);
  const bool roomy = target.family == Family::kCdna2 || target.family == Family::kCdna4;
  const int swept = head == 64 && (roomy || target.family == Family::kRdna4) ? 64 : 32;
  return {head, kMostThreads / target.wave, roomy ? 32 : 16, swept, !resident};
}

struct GemmShape {
  int m, n;
  int depth_bytes;
  int threads;
};

constexpr GemmShape gemm_shape(Kernel kernel) {
  const bool skinny = kernel == Kernel::kGemmSkinny || kernel == Kernel::kMatmul4BitSkinny;
  return skinny ? GemmShape{16, 64, 128, 128} : GemmShape{128, 128, 64, 256};
}

/// The workgroup of the kernels that have no shape above.
inline constexpr int kPlainThreads = 256;
inline constexpr int kCombineThreads = 128;

/// Rows per workgroup of the pass before attention backward.
inline constexpr int kSetupRows = 16;

/// Values per workgroup of quantize and dequantize: the largest block size.
inline constexpr int kConvertValues = 4096;

/// The 4-bit products read this many codes at once when k is a multiple of it.
inline constexpr int kCodeRun = 32;

/// Rows of W per wave of the matrix-vector product.
inline constexpr int kMatvecRows = 4;

}  // namespace rocd::impl::gpu
