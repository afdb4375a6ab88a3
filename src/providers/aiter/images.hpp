// Finds AITER's code objects, and judges each by its contents.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loader/loader.hpp"
#include "providers/aiter/kernel_table.hpp"

namespace rocd::impl::aiter {

/// Each is AITER's `hsa` or AOTriton's `aotriton.images`, and has files for this processor.
std::vector<FoundFile> find_folders(Loader& loader, const std::string& processor);

struct Images {
  /// The very bytes that were judged; empty where the file is not to be used.
  ByKernel<std::string> code;
  std::vector<Reason> faults;        ///< Of the files and archives that are not used.
  std::vector<std::string> sources;  ///< What was read.
  /// Set if some file is known only to the folder's own list of checksums.
  std::optional<std::string> vouching_list;
};

Images read_images(const std::string& folder, const std::string& processor, Chip chip);

}  // namespace rocd::impl::aiter
