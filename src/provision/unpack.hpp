#pragma once

#include <string>

#include "provision/package.hpp"
#include "provision/tree.hpp"

namespace rocd::impl::provision {

/// Adds to `tree` the files and links of `archive`, whose bytes are at `path`. Of a .deb or .conda
/// file only the payload is read: no script is run.
void unpack(const Archive& archive, const std::string& path, Tree& tree);

}  // namespace rocd::impl::provision
