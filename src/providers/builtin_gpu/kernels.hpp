#pragma once

#include <memory>

#include "providers/builtin_gpu/kernel_table.hpp"

namespace rocd::impl::builtin_gpu {

/// For the current device. `table` must outlive the result.
std::unique_ptr<Kernels> load_kernels(Loader& loader, const FoundFile& file,
                                      const Hardware& hardware, const KernelTable& table);

}  // namespace rocd::impl::builtin_gpu
