// Where libraries are looked for, in order. docs/libraries.md gives the same list.
#pragma once

#include <string>
#include <vector>

#include "support/reason.hpp"
#include "support/settings.hpp"

namespace rocd::impl {

struct SearchLocation {
  std::string path;  ///< Empty for a place that is kept open.
  std::string origin;
  bool is_override = false;
  bool is_file = false;
};

struct SearchPath {
  /// Reads the environment and the directory tree as they are now.
  explicit SearchPath(const Settings& settings);

  /// With what the host has loaded in the place kept for that: these files, and then the install
  /// of its HIP runtime, unless `hip` is empty.
  [[nodiscard]] std::vector<SearchLocation> with_hosts(const std::vector<std::string>& libraries,
                                                       const std::string& hip) const;

  std::vector<SearchLocation> locations;
  std::vector<Reason> warnings;

  // The real dynamic linker's directories, whatever the sysroot and even if hermetic.
  std::vector<std::string> ld_library_path;
  std::vector<std::string> effective_ld_library_path;  ///< Without what the host has added itself.
  std::vector<std::string> system_directories;

  std::string sysroot;
  bool hermetic = false;
};

/// Where the libraries are that came with this one: beside it and, in a wheel, in the wheels
/// around.
std::vector<std::string> directories_of_install(const std::string& library);

}  // namespace rocd::impl
