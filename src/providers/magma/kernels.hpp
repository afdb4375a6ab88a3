#pragma once

#include <memory>

#include "providers/blas_common/gpu_gemm.hpp"

namespace rocd::impl::magma {

/// Loads and starts a MAGMA of either integer width. Throws Declined.
std::unique_ptr<Kernels> load_kernels(Loader& loader, const blas::GemmCandidate& candidate);

}  // namespace rocd::impl::magma
