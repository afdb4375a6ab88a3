#pragma once

#include <memory>

#include "providers/bitsandbytes/limits.hpp"
#include "providers/provider.hpp"

namespace rocd::impl::bitsandbytes {

/// Throws Declined.
std::unique_ptr<Kernels> load_kernels(Loader& loader, const FoundFile& file,
                                      const Release& release);

}  // namespace rocd::impl::bitsandbytes
