#include "loader/own_location.hpp"

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <filesystem>

#include "loader/files.hpp"
#include "loader/linker_path.hpp"
#include "support/text.hpp"

namespace rocd::impl {

std::string program_path() {
  // The kernel's answer has no links in it. Once the file is deleted, only the link leads there.
  constexpr const char* kLink = "/proc/self/exe";
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(kLink, error);
  return !error && file_status(target) ? target : real_path(kLink);
}

std::string own_path() {
  Dl_info info;
  void* handle = nullptr;
  if (dladdr1(reinterpret_cast<void*>(&own_path), &info, &handle, RTLD_DL_LINKMAP) == 0) return "";
  std::string name = static_cast<const link_map*>(handle)->l_name;
  if (name.empty()) return program_path();
  // A relative name was relative to the working directory of that moment, which the linker kept.
  if (name.starts_with('/')) return name;
  std::vector<char> origin(PATH_MAX);
  if (dlinfo(handle, RTLD_DI_ORIGIN, origin.data()) != 0) return name;
  return text("{}/{}", static_cast<const char*>(origin.data()), file_name_of(name));
}

std::vector<std::string> own_directories() {
  const std::string own = own_path();
  if (own.empty()) return {};
  std::vector<std::string> directories = {parent_of(own), parent_of(real_path(own))};
  // The real name reads better than a run path's "bin/../lib".
  if (same_file(directories[0], directories[1])) directories.erase(directories.begin());
  if (own != program_path()) return directories;
  const std::string prefix = parent_of(directories.front());
  for (const char* folder : kLibraryFolders) directories.push_back(prefix + "/" + folder);
  return directories;
}

std::vector<std::string> own_kernel_folders() {
  std::vector<std::string> folders = own_directories();
  for (std::string& folder : folders) folder += "/rocm_dispatch";
  return folders;
}

}  // namespace rocd::impl
