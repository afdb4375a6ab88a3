// Where glibc's dynamic linker looks for a library, and how it reads lists of directories.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::impl {

#ifdef __aarch64__
#define ROCD_MULTIARCH "aarch64-linux-gnu"
#else
#define ROCD_MULTIARCH "x86_64-linux-gnu"
#endif

/// Where a prefix keeps its libraries.
inline constexpr const char* kLibraryFolders[] = {"lib", "lib64", ("lib/" ROCD_MULTIARCH)};

/// Nothing for a relative path, which would depend on the working directory.
std::optional<std::string> absolute_entry(std::string_view entry);

/// The absolute ones of a list with colons.
std::vector<std::string> absolute_entries(std::string_view list);

/// An entry of the run path of the object at `path`. Nothing if it is relative, or if it holds a
/// token other than a leading $ORIGIN.
std::optional<std::string> expand_origin(std::string_view entry, const std::string& path);

std::vector<std::string> ld_library_path_now();

/// Those that the linker searches: it read LD_LIBRARY_PATH once, when the process started.
std::vector<std::string> searched_by_linker(std::vector<std::string> directories);

/// Those of ld.so.conf, then the defaults, on the machine at `root`.
std::vector<std::string> system_directories_of(const std::string& root);

}  // namespace rocd::impl
