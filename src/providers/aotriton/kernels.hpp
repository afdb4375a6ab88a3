#pragma once

#include <memory>
#include <optional>
#include <string>

#include "providers/aotriton/install.hpp"
#include "providers/provider.hpp"

namespace rocd::impl::aotriton {

/// Sets up a loaded AOTriton for the current device. Throws Declined.
std::unique_ptr<Kernels> make_kernels(const Hip& hip, void* library, const Install& install,
                                      const std::string& processor,
                                      const std::optional<std::string>& fixups_path);

}  // namespace rocd::impl::aotriton
