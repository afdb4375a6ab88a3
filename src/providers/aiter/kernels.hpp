// Launches AITER's kernels.
#pragma once

#include "providers/aiter/kernel_table.hpp"
#include "providers/provider.hpp"

namespace rocd::impl::aiter {

/// Loads every image that is not empty, so that no call has first-use work to do. Throws Declined.
std::unique_ptr<Kernels> make_kernels(const Hip& hip, Chip chip, const ByKernel<std::string>& code,
                                      const std::string& fixups_path);

}  // namespace rocd::impl::aiter
