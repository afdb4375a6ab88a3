// Where libraries are looked for, in order. docs/libraries.md gives the same list.
#pragma once

#include <string>
#include <vector>

#include "loader/file_cache.hpp"
#include "loader/loader.hpp"

namespace rocd::impl {

/// What a store's ".format" file holds. docs/fetching.md defines the format.
inline constexpr std::string_view kStoreFormat = "1";

/// A file in a store that names, one to a line, the folders there that are not entries: those that
/// a fetch has yet to commit, or to clear away.
inline constexpr std::string_view kStoreExclusions = ".excluded";

std::vector<std::string> excluded_from_store(const std::string& store);

struct SearchLocation {
  std::string path;  ///< Empty for a place that is kept open.
  std::string origin;
  bool is_override = false;
  bool is_file = false;
};

struct SearchPath {
  /// Reads the environment and the directory tree as they are now.
  explicit SearchPath(const Settings& settings);

  /// With `hip_directory`, if not empty, in the place kept for the host's HIP runtime.
  [[nodiscard]] std::vector<SearchLocation> with_hip(const std::string& hip_directory) const;

  std::vector<SearchLocation> locations;
  std::vector<Reason> warnings;

  // The real dynamic linker's directories, whatever the sysroot and even if hermetic.
  std::vector<std::string> ld_library_path;
  std::vector<std::string> system_directories;

  std::string sysroot;
  bool hermetic = false;
};

/// One entry for each real file, and for each broken link, in the order of `locations`.
std::vector<FoundFile> find_files(const std::vector<SearchLocation>& locations,
                                  const Wanted& wanted, FileCache& files, const Log& log);

/// Whether a directory belongs to the distribution or to a system-wide ROCm.
bool is_system_location(std::string_view directory);

}  // namespace rocd::impl
