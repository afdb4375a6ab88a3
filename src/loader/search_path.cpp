#include "loader/search_path.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "loader/files.hpp"
#include "loader/process.hpp"
#include "platform/sysfs.hpp"

namespace rocd::impl {
namespace {

#ifdef __aarch64__
#define ROCD_MULTIARCH "aarch64-linux-gnu"
#else
#define ROCD_MULTIARCH "x86_64-linux-gnu"
#endif

constexpr std::size_t kMaxCandidates = 256;
constexpr std::size_t kMaxConfigurationFiles = 256;
constexpr const char* kOverride = "ROCM_DISPATCH_LIB_PATH";
constexpr const char* kBesideHip = "beside the loaded HIP runtime";
constexpr const char* kStore = "the store";
constexpr const char* kLinker = "the dynamic linker's directories";

constexpr const char* kLibraryFolders[] = {"lib", "lib64", ("lib/" ROCD_MULTIARCH)};
constexpr const char* kComponentFolders[] = {"core-*/lib",
                                             "magma/lib",
                                             "aotriton/lib",
                                             "lib/rocm_sysdeps/lib",
                                             "core-*/lib/rocm_sysdeps/lib",
                                             "lib/intel64"};
// Debian keeps each build of a BLAS in a folder of its own.
constexpr const char* kBlasFolders[] = {
    "openblas-pthread",  "openblas-openmp",   "openblas-serial", "openblas64-pthread",
    "openblas64-openmp", "openblas64-serial", "blis-pthread",    "blis-openmp",
    "blis-serial",       "blis64-pthread",    "blis64-openmp",   "blis64-serial"};
constexpr const char* kSiteFolders[] = {
    "lib/python3*/site-packages", "lib64/python3*/site-packages",
    "local/lib/python3*/dist-packages", "lib/python3*/dist-packages"};
constexpr const char* kWheelFolders[] = {"torch/lib", "bitsandbytes", "_rocm_sdk_*/lib",
                                         "_rocm_sdk_*/lib/rocm_sysdeps/lib"};
constexpr const char* kDefaultFolders[] = {
    "/lib/" ROCD_MULTIARCH, "/usr/lib/" ROCD_MULTIARCH, "/lib64", "/usr/lib64", "/lib", "/usr/lib"};

/// Nothing for a relative path, which would depend on the working directory.
std::optional<std::string> absolute_entry(std::string_view entry) {
  entry = trim(entry);
  while (entry.size() > 1 && entry.ends_with('/')) entry.remove_suffix(1);
  return entry.starts_with('/') ? std::optional(std::string(entry)) : std::nullopt;
}

std::vector<std::string> read_ld_library_path() {
  std::string value = environment_variable("LD_LIBRARY_PATH").value_or("");
  std::ranges::replace(value, ';', ':');
  std::vector<std::string> directories;
  for (const std::string& entry : split(value, ':')) {
    if (const auto directory = absolute_entry(entry)) directories.push_back(*directory);
  }
  return directories;
}

void read_linker_configuration(const std::string& root, const std::string& path,
                               std::set<std::string>& seen, std::vector<std::string>& directories) {
  if (seen.size() >= kMaxConfigurationFiles || !seen.insert(real_path(path)).second) return;
  for (const std::string& whole_line : split(read_small_file(path).content, '\n')) {
    const auto line = trim(std::string_view(whole_line).substr(0, whole_line.find('#')));
    if (const auto directory = absolute_entry(line)) directories.push_back(root + *directory);
    constexpr std::string_view kInclude = "include";
    if (!line.starts_with(kInclude)) continue;
    const std::string_view pattern = trim(line.substr(kInclude.size()));
    auto included = matching_paths(pattern.starts_with('/') ? root : parent_of(path), pattern);
    std::sort(included.begin(), included.end());
    for (const auto& file : included) read_linker_configuration(root, file, seen, directories);
  }
}

std::vector<std::string> linker_directories(const std::string& root) {
  std::vector<std::string> directories;
  std::set<std::string> seen;
  read_linker_configuration(root, root + "/etc/ld.so.conf", seen, directories);
  for (const char* folder : kDefaultFolders) directories.push_back(root + folder);
  return directories;
}

/// The prefix of the host, if that is Python. A virtual environment's interpreter is a link to the
/// system's, so the name that it was started by comes first.
std::optional<std::string> python_prefix() {
  const std::string program = program_path();
  if (getauxval(AT_SECURE) != 0 || !file_name_of(program).starts_with("python")) return {};
  const auto* executed = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  for (const char* name : {static_cast<const char*>(program_invocation_name), executed}) {
    if (name == nullptr || parent_of(name).empty() || !same_file(name, program)) continue;
    return parent_of(real_path(parent_of(name)));
  }
  return parent_of(parent_of(program));
}

/// Where `pip install --user` puts packages. Python looks there first, unless in a virtual
/// environment.
std::optional<std::string> python_user_site(const std::string& prefix) {
  const auto variable = [](const char* name) { return environment_variable(name).value_or(""); };
  if (file_status(prefix + "/pyvenv.cfg") || !variable("PYTHONNOUSERSITE").empty()) return {};
  const std::string base = variable("PYTHONUSERBASE");
  return absolute_entry(text("{}/lib/{}/site-packages",
                             base.empty() ? variable("HOME") + "/.local" : base,
                             file_name_of(program_path())));
}

/// Appends to a search path, leaving out what does not exist and what is there already.
class Builder {
 public:
  Builder(SearchPath& path, const Settings& settings) : path_(path), settings_(settings) {}

  void build() {
    for (const std::string& entry : settings_.lib_path) add_named(entry, kOverride);
    const std::vector<std::string> store = store_entries(settings_.home);
    if (settings_.hermetic) {
      add_built_in();
      add_entries(store, kStore);
      return;
    }
    add_variable("AOTRITON_INSTALLED_PREFIX", /*must_exist=*/true);
    add_variable("MAGMA_HOME", /*must_exist=*/true);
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
         real ? path_.system_directories : linker_directories(settings_.sysroot)) {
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
    for (const char* folder : kBlasFolders) add(directory + "/" + folder, origin);
  }

  void add_prefix(const std::string& prefix, const std::string& origin) {
    if (!is_directory(prefix)) return;
    for (const char* folder : kLibraryFolders) add_library_directory(prefix + "/" + folder, origin);
    for (const char* pattern : kComponentFolders) {
      for (const auto& directory : matching_paths(prefix, pattern)) add(directory, origin);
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

  /// Where librocm_dispatch is, or would be for a program in bin/ that links its code statically.
  static std::vector<std::string> library_directories() {
    std::vector<std::string> directories = own_directories();
    if (directories.empty() || own_path() != program_path()) return directories;
    const std::string prefix = parent_of(directories.front());
    for (const char* folder : kLibraryFolders) directories.push_back(prefix + "/" + folder);
    return directories;
  }

  void add_built_in() {
    for (const auto& directory : own_) {
      const std::string folder = directory + kKernelFolder;
      add(folder, "built in");
      add_entries(store_entries(folder), "the bundle");
    }
  }

  void add_beside_us() {
    for (const std::string& directory : own_) {
      // Installed by a distribution, we must not put its HIP ahead of a Python environment's.
      const auto is_it = [&](const std::string& other) { return same_file(directory, other); };
      if (std::ranges::none_of(path_.system_directories, is_it)) {
        add(directory, "beside librocm_dispatch");
      }
    }
  }

  void add_wheels(const std::string& site, const std::string& origin) {
    for (const char* pattern : kWheelFolders) {
      for (const auto& directory : matching_paths(site, pattern)) add(directory, origin);
    }
  }

  /// Wheels come before the prefix's own libraries, since `import torch` would load the wheels'.
  void add_python(const std::string& prefix, const std::string& origin) {
    for (const char* site_pattern : kSiteFolders) {
      for (const auto& site : matching_paths(prefix, site_pattern)) add_wheels(site, origin);
    }
    if (prefix != "/usr" && prefix != "/usr/local") add_prefix(prefix, origin);
  }

  void add_python_environments() {
    if (const auto prefix = settings_.sysroot.empty() ? python_prefix() : std::nullopt) {
      if (const auto site = python_user_site(*prefix)) add_wheels(*site, "the running Python");
      add_python(*prefix, "the running Python");
    }
    for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
      if (const auto prefix = absolute_entry(environment_variable(name).value_or(""))) {
        add_python(*prefix, name);
      }
    }
  }

  /// None, with a warning, if the store has a format other than the one known here.
  std::vector<std::string> store_entries(const std::string& parent) {
    if (parent.empty()) return {};
    const SmallFile format = read_small_file(parent + "/store/.format");
    if (format.error != 0 || format.content == kStoreFormat) {
      std::vector<std::string> entries = matching_paths(parent, "store/*");
      for (const std::string& name : excluded_from_store(parent + "/store")) {
        std::erase_if(entries, [&](const auto& entry) { return file_name_of(entry) == name; });
      }
      return entries;
    }
    path_.warnings.push_back({"store_too_new",
                              text("{}/store has format {}, not {}, and is ignored", parent,
                                   printable(format.content.substr(0, 20)), kStoreFormat),
                              "Upgrade rocm_dispatch, or fetch into another ROCM_DISPATCH_HOME"});
    return {};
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
  const std::vector<std::string> own_ = library_directories();
  std::set<Inode> seen_;
};

std::vector<std::string> wanted_paths(const SearchLocation& location, const Wanted& wanted,
                                      FileCache& files) {
  const auto has_name = [&](std::string_view name) {
    return wanted.has_name && wanted.has_name(name);
  };
  std::vector<std::string> paths;
  if (location.is_file) {
    const FoundFile file = files.inspect(location.path);
    const bool has_contents = file.elf && wanted.has_contents && wanted.has_contents(*file.elf);
    if (has_contents || has_name(file_name_of(location.path))) paths.push_back(location.path);
  } else if (!location.path.empty()) {
    for (const std::string& name : files.names_in(location.path)) {
      if (has_name(name)) paths.push_back(location.path + "/" + name);
    }
  }
  return paths;
}

}  // namespace

std::vector<std::string> excluded_from_store(const std::string& store) {
  return split(read_small_file(text("{}/{}", store, kStoreExclusions)).content, '\n');
}

SearchPath::SearchPath(const Settings& settings)
    : ld_library_path(read_ld_library_path()),
      system_directories(linker_directories("")),
      sysroot(settings.sysroot),
      hermetic(settings.hermetic) {
  Builder(*this, settings).build();
}

std::vector<SearchLocation> SearchPath::with_hip(const std::string& hip_directory) const {
  std::vector<SearchLocation> result = locations;
  for (SearchLocation& location : result) {
    if (location.origin == kBesideHip) location.path = hip_directory;
  }
  return result;
}

std::vector<FoundFile> find_files(const std::vector<SearchLocation>& locations,
                                  const Wanted& wanted, FileCache& files, const Log& log) {
  std::vector<FoundFile> found;
  std::set<Inode> seen;
  std::set<std::string> seen_broken;
  for (const SearchLocation& location : locations) {
    for (const std::string& path : wanted_paths(location, wanted, files)) {
      const auto status = file_status(path);
      const bool is_new =
          status ? !status->is_directory && seen.insert(status->inode).second
                 : seen_broken.insert(real_path(parent_of(path)) + "/" + file_name_of(path)).second;
      if (!is_new) continue;
      if (found.size() == kMaxCandidates) {
        log(ROCD_LOG_WARN, "found more than {} files of one kind; {} and later ones are ignored",
            kMaxCandidates, path);
        return found;
      }
      FoundFile& file = found.emplace_back(files.inspect(path));
      file.origin = location.origin;
      file.location = static_cast<int>(&location - locations.data());
      file.is_override = location.is_override;
      log(ROCD_LOG_TRACE, "found {} through {}", path, location.origin);
    }
  }
  return found;
}

bool is_system_location(std::string_view directory) {
  return directory.starts_with("/usr/") || directory.starts_with("/lib") ||
         directory.starts_with("/opt/rocm");
}

}  // namespace rocd::impl
