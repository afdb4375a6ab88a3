// Problems that rocBLAS and hipBLASLt accept, and then get wrong. From ROCm 6.3, rocBLAS may hand
// its products to hipBLASLt, and then shares that library's faults.
#pragma once

#include <cstdint>

#include "providers/blas_common/column_major.hpp"
#include "providers/blas_common/releases.hpp"

namespace rocd::impl::blas {

/// Bits of the BLAS providers' traits. Snapshots store them, so each keeps its meaning.
enum Hazard : int64_t {
  kRoundsToBf16 = 1 << 0,
  kMixesUpStrides = 1 << 1,  ///< Of `c` and `out`.
  kHandsOver = 1 << 2,
  kMiscountsLongDimensions = 1 << 3,
  kReadsStaleRegisters = 1 << 4,
  kDropsAlpha = 1 << 5,
  kRepeatsBeta = 1 << 6,
  kLosesBias = 1 << 7,  ///< In its epilogue.
  kMisplacesOddTails = 1 << 8,
  kLacksCopyKernel = 1 << 9,  ///< Ours, for a `c` that the library cannot read.
};

/// Null if the plan has none.
const FoundFile* rocblas_in(const LoadPlan& plan);

int64_t hipblaslt_hazards(const Releases& releases, const Gpu& gpu);

/// 0 if the plan's rocBLAS is known to keep its products on `gpu`. Else kHandsOver, and the faults
/// of the plan's hipBLASLt.
int64_t hand_over_hazards(const LoadPlan& plan, const HipChoice& hip, const Gpu& gpu);

/// Whether `gemm`, which the library is given for `problem`, is within the limits of every release
/// and clear of these hazards.
bool is_safe(int64_t hazards, const Problem& problem, const Gemm& gemm, Why why);

}  // namespace rocd::impl::blas
