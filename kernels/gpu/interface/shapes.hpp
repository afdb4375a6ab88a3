// How each kernel divides its work, on each family of GPUs.
#pragma once

#include "gpu/interface/kernel_table.hpp"

namespace rocd::impl::gpu {

/// GPUs that have the same matrix instructions.
enum class Family : int32_t {
  kVector,  ///< None.
  kCdna1,   ///< MFMA, with bf16 at half depth and no f64.
  kCdna2,   ///< MFMA in every type. CDNA 3 too.
  kCdna4,   ///< The same, with f16 and bf16 at twice the depth.
  kRdna3,   ///< WMMA, whose operands both halves of a wave repeat.
  kRdna4    ///< WMMA without that.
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

inline constexpr int kMostThreads = 256;

/// A kernel for heads of this many bytes takes wider ones too.
inline constexpr int kWidestHeadBytes = 512;

struct AttentionShape {
  int head;  ///< Narrower heads are padded with zeros.
  int waves;
  int wave_rows;
  int keys;             ///< Per tile.
  bool queries_in_lds;  ///< Otherwise in registers.
  bool any_head;        ///< Takes wider heads too, `head` columns at a time.
  bool dropout = true;
  bool shares_rows = false;  ///< The waves have the same rows, and share out the columns.
  bool general = false;      ///< As in KernelRow.

  [[nodiscard]] constexpr int rows() const { return shares_rows ? wave_rows : waves * wave_rows; }
};

/// The most columns of V that the latent kernel takes.
inline constexpr int kLatentValues = 512;

/// Each is the largest that fits the registers without spilling, and 64 KiB of LDS.
constexpr AttentionShape attention_tiling(Kernel kernel, rocd_type type, Target target) {
  const bool matrix = target.has_matrix_cores(type);
  const int head = row_of(kernel).head;
  if (kernel == Kernel::kLatent) {
    return {head, kMostThreads / target.wave, 16, 32, true, false, false, true};
  }
  if (row_of(kernel).rows == Rows::kFew) {
    return {head,
            matrix && target.wave == 64 ? 1 : 2,
            target.fragment_columns(type),
            32,
            !matrix,
            false,
            false};
  }
  const int head_bytes = head * static_cast<int>(type_bytes(type));
  if (head_bytes == kWidestHeadBytes) return {head, 4, 16, 32, !target.is_cdna() || !matrix, true};
  if (!matrix) return {head, 4, 32, 32, true, false};
  // gfx908 has half the registers of later CDNA, and two waves per SIMD are worth more than rows.
  if (target.family == Family::kCdna1 && head_bytes == 256) return {head, 4, 16, 32, false, false};
  if (target.is_cdna()) return {head, 4, 32, type == ROCD_TYPE_F32 ? 32 : 64, false, false};
  if (head == 64 && target.family == Family::kRdna4 && !row_of(kernel).is_general) {
    return {head, 4, 32, 64, false, false};
  }
  return {head, 8, 16, 64, false, false};
}

constexpr AttentionShape attention_shape(Kernel kernel, rocd_type type, Target target) {
  AttentionShape shape = attention_tiling(kernel, type, target);
  shape.general = row_of(kernel).is_general;
  return shape;
}

struct BackwardShape {
  int head;  ///< The columns of a gradient that one workgroup sums.
  int waves;
  int wave_rows;
  int swept;      ///< Rows of the other side, per tile.
  bool streamed;  ///< Takes any head. Otherwise a wave holds its own rows in registers.
  bool general;
  int reads_ahead;  ///< Of LDS, by the products.

  [[nodiscard]] constexpr int rows() const { return waves * wave_rows; }
};

/// Likewise the largest that fit.
constexpr BackwardShape backward_shape(Kernel kernel, rocd_type type, Target target) {
  const int head = row_of(kernel).head;
  const bool resident = target.has_matrix_cores(type) && type != ROCD_TYPE_F32 &&
                        head <= (target.family == Family::kRdna3 ? 64 : 128);
  const bool roomy = target.family == Family::kCdna2 || target.family == Family::kCdna4;
  const int swept = head == 64 && (roomy || target.family == Family::kRdna4) ? 64 : 32;
  return {head,
          kMostThreads / target.wave,
          roomy ? 32 : 16,
          swept,
          !resident,
          row_of(kernel).is_general,
          roomy && resident && head == 128 && !row_of(kernel).is_general ? 3 : 0};
}

/// The 4-bit products read this many codes at once when k is a multiple of it.
inline constexpr int kCodeRun = 32;

struct ProductShape {
  int m, n, depth;
  int threads;
  /// LDS holds bf16 as f32, so that vector units unpack each element once and not at every use.
  bool widens = false;
};

constexpr ProductShape square_shape(rocd_type type, Target target) {
  const int bytes = static_cast<int>(type_bytes(type));
  // These are bound by arithmetic, and need the registers that deeper loads would take.
  if (type == ROCD_TYPE_F64 || !target.has_matrix_cores(type))
    return {128, 128, 64 / bytes, 256, type == ROCD_TYPE_BF16};
  // With a smaller tile gfx950's matrix cores would wait for LDS, or for weights to be decoded.
  const int m = target.family == Family::kCdna4 && bytes == 2 ? 256 : 128;
  return {m, 128, 128 / bytes, 256};  // A row is a whole cache line.
}

constexpr ProductShape gemm_shape(Kernel kernel, rocd_type type, Target target) {
  if (kernel == Kernel::kMatmul4BitSkinny && target.has_matrix_cores(type)) {
    return {16, 64, 256 / 16 * kCodeRun, 256};
  }
  if (row_of(kernel).rows == Rows::kFew)
    return {16, 64, 128 / static_cast<int>(type_bytes(type)), 128};
  return square_shape(type, target);
}

/// The workgroup of the kernels that have no shape above.
inline constexpr int kPlainThreads = 256;
inline constexpr int kCombineThreads = 128;

/// Rows per workgroup of the pass before attention backward.
inline constexpr int kSetupRows = 16;

/// Values per workgroup of quantize and dequantize: the largest block size.
inline constexpr int kConvertValues = 4096;

/// Rows of W per wave of the matrix-vector product.
inline constexpr int kMatvecRows = 4;

/// A lane decodes this many columns of a row of checkpoints' weights at once.
inline constexpr int kOctet = 8;
/// Per workgroup of decode_tiles.
inline constexpr int kDecodedRows = 8;
inline constexpr int kDecodedColumns = kPlainThreads / kDecodedRows * kOctet;

constexpr ProductShape quantized_shape(Kernel kernel, rocd_type type, Target target) {
  const Rows rows = row_of(kernel).rows;
  if (rows == Rows::kMany) return square_shape(type, target);
  if (rows == Rows::kFew && target.has_matrix_cores(type)) {
    return {16, 64, 2 * target.wave, 4 * target.wave};
  }
  return {rows == Rows::kOne ? 1 : 4, 16, kPlainThreads / 4 * kOctet, kPlainThreads};
}

}  // namespace rocd::impl::gpu
