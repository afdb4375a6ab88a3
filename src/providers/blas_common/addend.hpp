// How a GPU's BLAS is given `c`: as it is, as a bias, or copied into `out`.
#pragma once

#include "providers/blas_common/column_major.hpp"

namespace rocd::impl::blas {

/// What a library can add to its product, besides `out` itself.
enum class Addends { kNone, kMatrix, kMatrixOrBias };

/// The calls that a library with these `hazards` is to make. Nothing if there are none.
std::optional<Gemm> lower(const Problem& problem, Addends addends, int64_t hazards, Why why = {});

}  // namespace rocd::impl::blas
