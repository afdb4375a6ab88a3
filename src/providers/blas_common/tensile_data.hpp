// rocBLAS and hipBLASLt keep their GEMM kernels in files beside them. Without those for the device,
// rocBLAS aborts the process, so its look-up is repeated here first.
#pragma once

#include "providers/provider.hpp"

namespace rocd::impl::blas {

/// Rejects the candidate, unless it already is, if `rocblas`, its own file or one that it calls,
/// has no kernels for `gpu`. Otherwise adds the data to its companions.
void check_rocblas_kernels(Candidate& candidate, const FoundFile& rocblas, const Gpu& gpu);

/// The same for a candidate whose own file is hipBLASLt.
void check_hipblaslt_kernels(Candidate& candidate, const Gpu& gpu);

}  // namespace rocd::impl::blas
