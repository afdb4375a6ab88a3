// How a GPU's BLAS is given `c`: as it is, as a bias, or copied into `out` by a built-in
// kernel, which is tested with each library that relies on it.
#pragma once

#include "providers/blas_common/column_major.hpp"
#include "providers/provider.hpp"

namespace rocd::impl::blas {

/// What a library can add to its product, besides `out` itself.
enum class Addends { kNone, kMatrix, kMatrixOrBias };

/// The calls that a library with these `hazards` is to make. Nothing if there are none.
std::optional<Gemm> lower(const Problem& problem, Addends addends, int64_t hazards, Why why = {});

/// The code object that is installed with this library for `gpu`, if there is one.
std::optional<FoundFile> find_copy_kernel(Loader& loader, const Gpu& gpu);

/// On the current device. Throws Declined, or ROCD_OUT_OF_MEMORY.
void* load_copy_kernel(const Hip& hip, const FoundFile& file);

/// For an `out` that BLAS can write. Throws Declined, having written nothing.
void copy_c_to_out(const Hip& hip, void* kernel, const Problem& problem, void* stream);

}  // namespace rocd::impl::blas
