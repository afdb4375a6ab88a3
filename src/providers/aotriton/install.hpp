// What an AOTriton library is, and whether it has kernels for a GPU, with nothing loaded.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loader/loader.hpp"
#include "providers/aotriton/releases.hpp"

namespace rocd::impl::aotriton {

struct Install {
  std::string name_space;  ///< "aotriton", and any suffix that it was built with.
  Version version;
  const Release* release = nullptr;
};

/// Nothing unless the file exports a forward function of some release.
std::optional<std::string> find_namespace(const ElfFile& elf);

/// Throws Declined if it is not an AOTriton that can be called.
Install inspect(const ElfFile& elf);

/// The files or folders that hold the forward kernels for `processor`; none if they are inside the
/// library. Throws Declined if there are no such kernels.
std::vector<std::string> find_images(const std::string& library, const Install& install,
                                     const std::string& processor);

}  // namespace rocd::impl::aotriton
