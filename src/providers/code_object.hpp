// Loading the project's own GPU code objects.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "loader/files.hpp"
#include "platform/hip.hpp"

namespace rocd::impl {

/// The kernels of an image in `file` on the current device, in the order of `names`, which must be
/// static. A file is loaded once for each device and for good, since queued work and captured
/// graphs may outlive a context. Throws ROCD_OUT_OF_MEMORY, or Declined with `path` and `fix`.
std::span<void* const> resident_kernels(const Hip& hip, const OpenFile& file,
                                        const std::function<std::string()>& read_image,
                                        const std::string& path, std::span<const char* const> names,
                                        const char* fix);

}  // namespace rocd::impl
