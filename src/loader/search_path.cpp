#include "loader/search_path.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "loader/files.hpp"
#include "loader/linker_path.hpp"
#include "loader/own_location.hpp"
#include "loader/python_host.hpp"
#include "loader/store_layout.hpp"
#include "platform/vendor_layout.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

constexpr const char* kOverride = "ROCM_DISPATCH_LIB_PATH";
constexpr const char* kBesideHip = "beside the loaded HIP runtime";
constexpr const char* kStore = "the store";
constexpr const char* kLinker = "the dynamic linker's directories";

/// Appends to a search path, leaving out what does not exist and what is there already.
class Builder {
 public:
  Builder(SearchPath& path, const Settings& settings) : path_(path), settings_(settings) {}

  void build() {
    for (const std::string& entry : settings_.lib_path) add_named(entry, kOverride);
    const std::vector<std::string> store = store_entries(settings_.home, path_.warnings);
    if (settings_.hermetic) {
      add_built_in();
      add_entries(store, kStore);
      return;
    }
    for (const char* name : vendor_layout::kPrefixVariables)
      add_variable(name, /*must_exist=*/true);
    path_.locations.push_back({.origin = kBesideHip});
    add_built_in();
    add_beside_us();
    add_python_environments();
    add_variable("ROCM_PATH", /*must_exist=*/false);
    add_variable("ROCM_HOME", /*must_exist=*/false);
    // A fetched ROCm is for hermetic runs, and otherwise serves only where none is installed.
    std::vector<std::string> others = store;
    std::erase_if(others, [](auto& entry) { return file_name_of(entry).starts_with("rocm-"); });
    add_entries(others, kStore);
    add_prefix(settings_.sysroot + "/opt/rocm", "/opt/rocm*");
    add_prefixes(settings_.sysroot + "/opt", "rocm*", "/opt/rocm*");
    for (const auto& directory : path_.ld_library_path) add(directory, "LD_LIBRARY_PATH");
    const bool real = settings_.sysroot.empty();
    for (const auto& directory :
         real ? path_.system_directories : system_directories_of(settings_.sysroot)) {
      add_library_directory(directory, kLinker);
    }
    add_entries(store, kStore);
  }

 private:
  bool add(const std::string& directory, const std::string& origin) {
    const auto status = file_status(directory);
    if (!status || !status->is_directory || !seen_.insert(status->inode).second) return false;
    path_.locations.push_back({directory, origin, origin == kOverride});
    return true;
  }

  void add_library_directory(const std::string& directory, const std::string& origin) {
    if (!add(directory, origin) || !directory.ends_with(ROCD_MULTIARCH)) return;
    for (const char* folder : vendor_layout::kBlasFolders) add(directory + "/" + folder, origin);
  }

  void add_prefix(const std::string& prefix, const std::string& origin) {
    if (!is_directory(prefix)) return;
    for (const char* folder : kLibraryFolders) add_library_directory(prefix + "/" + folder, origin);
    for (const auto& directory : matching_paths(prefix, vendor_layout::kComponentFolders)) {
      add(directory, origin);
    }
  }

  void add_prefixes(const std::string& root, const char* pattern, const std::string& origin) {
    for (const auto& prefix : matching_paths(root, pattern)) add_prefix(prefix, origin);
  }

  /// A file, a library directory or a prefix.
  void add_named(const std::string& entry, const std::string& origin) {
    if (!file_status(entry)) {
      path_.warnings.push_back({"missing_search_path",
                                text("{} names {}, which does not exist", origin, entry),
                                text("Correct or remove that entry of {}", origin)});
    }
    if (is_directory(entry)) {
      add_library_directory(entry, origin);
      add_prefix(entry, origin);
    } else if (char byte = 0; file_status(entry) || readlink(entry.c_str(), &byte, 1) > 0) {
      path_.locations.push_back({entry, origin, origin == kOverride, /*is_file=*/true});
    }
  }

  void add_variable(const char* name, bool must_exist) {
    const std::string value = environment_variable(name).value_or("");
    if (const auto entry = absolute_entry(value)) {
      if (must_exist || file_status(*entry)) add_named(*entry, name);
    } else if (!trim(value).empty()) {
      path_.warnings.push_back(
          {"relative_search_path",
           text("{} is \"{}\", which is not an absolute path, and is ignored", name, value),
           text("Set {} to an absolute path", name)});
    }
  }

  void add_built_in() {
    for (const std::string& folder : own_kernel_folders()) {
      add(folder, "built in");
      add_entries(store_entries(folder, path_.warnings), "the bundle");
    }
  }

  void add_beside_us() {
    for (const std::string& directory : own_directories()) {
      // Installed by a distribution, we must not put its HIP ahead of a Python environment's.
      const auto is_it = [&](const std::string& other) { return same_file(directory, other); };
      if (std::ranges::none_of(path_.system_directories, is_it)) {
        add(directory, "beside librocm_dispatch");
      }
    }
  }

  void add_wheels(const std::string& site, const std::string& origin) {
    for (const auto& path : matching_paths(site, vendor_layout::kWheelFolders)) add(path, origin);
  }

  /// Wheels come before the prefix's own libraries, since `import torch` would load the wheels'.
  void add_python(const std::string& prefix, const std::string& origin) {
    for (const std::string& site : python_sites(prefix)) add_wheels(site, origin);
    if (prefix != "/usr" && prefix != "/usr/local") add_prefix(prefix, origin);
  }

  void add_python_environments() {
    for (const auto& site : absolute_entries(environment_variable("PYTHONPATH").value_or(""))) {
      add_wheels(site, "PYTHONPATH");
    }
    if (const auto prefix = settings_.sysroot.empty() ? python_prefix() : std::nullopt) {
      add_python(*prefix, "the running Python");
    }
    for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
      if (const auto prefix = absolute_entry(environment_variable(name).value_or(""))) {
        add_python(*prefix, name);
      }
    }
    // However Python came upon our own wheel, it finds those beside it.
    for (const std::string& directory : own_directories()) {
      const std::string package = parent_of(directory);
      if (file_name_of(package) != "rocm_dispatch") continue;
      add_wheels(parent_of(package), "beside librocm_dispatch");
    }
  }

  void add_entries(const std::vector<std::string>& entries, const std::string& origin) {
    for (const std::string& entry : entries) {
      add_prefix(entry, origin);
      // Unpacked system packages and wheels keep the paths that they would be installed at.
      add_prefixes(entry, "opt/rocm*", origin);
      add_prefix(entry + "/usr", origin);
      add_wheels(entry, origin);
    }
  }

  SearchPath& path_;
  const Settings& settings_;
  std::set<Inode> seen_;
};

}  // namespace

SearchPath::SearchPath(const Settings& settings)
    : ld_library_path(ld_library_path_now()),
      effective_ld_library_path(searched_by_linker(ld_library_path)),
      system_directories(system_directories_of("")),
      sysroot(settings.sysroot),
      hermetic(settings.hermetic) {
  Builder(*this, settings).build();
}

std::vector<SearchLocation> SearchPath::with_hosts(const std::vector<std::string>& libraries,
                                                   const std::string& hip) const {
  std::vector<SearchLocation> result;
  for (const SearchLocation& location : locations) {
    if (location.origin != kBesideHip) {
      result.push_back(location);
      continue;
    }
    for (const std::string& path : libraries) {
      result.push_back({.path = path, .origin = "already loaded", .is_file = true});
    }
    for (const std::string& path : directories_of_install(hip))
      result.push_back({path, kBesideHip});
  }
  return result;
}

std::vector<std::string> directories_of_install(const std::string& library) {
  if (library.empty()) return {};
  const std::string directory = parent_of(library);
  std::vector<std::string> directories = {directory, parent_of(real_path(library))};
  const std::string package = parent_of(directory);
  if (vendor_layout::bundles_rocm(file_name_of(package))) {
    const auto wheels = matching_paths(parent_of(package), vendor_layout::kWheelFolders);
    directories.insert(directories.end(), wheels.begin(), wheels.end());
  }
  return directories;
}

}  // namespace rocd::impl
