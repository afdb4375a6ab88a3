// Known calls of GEMM and of the 4-bit operations.
#pragma once

#include "dispatch/known_answers/calls.hpp"

namespace rocd::impl::known {

/// What `c` is.
enum class Addend { kOut, kBias, kColumn };

struct GemmShape {
  int64_t batch, m, n, k;
  double alpha = 1, beta = 0;
  Addend c = Addend::kOut;
  /// Otherwise both run along k, as in a linear layer.
  bool a_along_m = false, b_along_n = false;
};

KnownCall gemm(rocd_type type, const GemmShape& shape);

/// Weights of n x k, and for a product, `rows` of x.
struct FourBitShape {
  rocd_format_4bit format;
  int64_t blocksize;
  int64_t rows = 1, n = 16, k = 256;
  bool nested = false;  ///< Not for quantizing.
  bool bias = false;
};

KnownCall four_bit(rocd_op op, rocd_type type, const FourBitShape& shape);

}  // namespace rocd::impl::known
