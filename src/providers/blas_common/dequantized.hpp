// A quantized product through a vendor's GEMM: a built-in kernel decodes a bounded piece of W into
// the workspace, and the vendor multiplies by it. The kernel is tested with each such library.
#pragma once

#include "providers/provider.hpp"

namespace rocd::impl::blas {

inline constexpr uint32_t kProducts = ROCD_BIT(ROCD_OP_GEMM) | ROCD_BIT(ROCD_OP_MATMUL_QUANTIZED);
inline constexpr uint32_t kDequantizedFeatures = ROCD_FEATURE_BIAS | ROCD_FEATURE_OTHER_FORMAT |
                                                 ROCD_FEATURE_IMPORTED | ROCD_FEATURE_GROUP_INDEX;

/// Asks `library` about the GEMM of each piece.
bool supports_dequantized(const Candidate& library, const Problem& problem, bool has_builtin_code,
                          Why why);

/// `usual` for a GEMM, and for a quantized product with enough rows to pay for the decoding.
Rank rank_of_product(const Problem& problem, Rank usual);

/// Serves quantized products too. `code` is the built-in code object, and must outlive the result.
std::unique_ptr<Kernels> with_dequantizing(std::unique_ptr<Kernels> gemm, const Hip& hip,
                                           const std::optional<FoundFile>& code);

}  // namespace rocd::impl::blas
