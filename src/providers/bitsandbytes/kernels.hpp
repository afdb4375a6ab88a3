#pragma once

#include <memory>

#include "providers/bitsandbytes/release.hpp"
#include "providers/provider.hpp"

namespace rocd::impl::bitsandbytes {

/// Loads the file for a GPU of this wave size. Throws Declined.
std::unique_ptr<Kernels> load_kernels(Loader& loader, const FoundFile& file,
                                      const Release& release);

}  // namespace rocd::impl::bitsandbytes
