// Copies `c` into `out` with a built-in kernel. It is tested with each library that relies on it.
#pragma once

#include <optional>

#include "providers/provider.hpp"

namespace rocd::impl::blas {

/// The code object that is installed with this library for `gpu`, if there is one.
std::optional<FoundFile> find_copy_kernel(Loader& loader, const Gpu& gpu);

/// Whether `c` and `out` are dense and alike, so that no kernel is needed.
bool is_plain_copy(const rocd_gemm_problem& problem);

/// Whether the kernel's 32-bit counts hold the problem.
bool can_copy(const rocd_gemm_problem& problem, Why why);

/// On the current device. Throws Declined, or ROCD_OUT_OF_MEMORY.
void* load_copy_kernel(const Hip& hip, const FoundFile& file);

/// For an `out` that BLAS can write. Throws Declined, having written nothing.
void copy_c_to_out(const Hip& hip, void* kernel, const Problem& problem, void* stream);

}  // namespace rocd::impl::blas
