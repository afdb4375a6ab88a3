#include "loader/open_library.hpp"

#include <dlfcn.h>

#include "loader/library_names.hpp"
#include "loader/loader.hpp"

namespace rocd::impl {
namespace {

std::string linker_error() {
  const char* error = dlerror();
  return error != nullptr ? error : "no reason given";
}

bool has_own_copy(const std::string& path) {
  const std::string name = file_name_of(path);
  return is_language_runtime(name) && read_process()->bound_to(name) != nullptr;
}

bool is_loaded(const std::string& path) {
  const auto status = file_status(path);
  return status && read_process()->loaded_from(status->inode) != nullptr;
}

/// Some libraries, such as MKL's, use symbols of siblings that they do not name, and so cannot be
/// bound alone. Bound lazily, they find those once the library that needs them all is loaded.
void* open_dependency(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle != nullptr ? handle : dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

}  // namespace

void* load_exactly(const std::vector<std::string>& paths) {
  if (paths.empty()) reject("load_failed", "there is no file to load");
  for (const std::string& path : paths) {
    if (!path.starts_with('/')) reject("load_failed", "\"{}\" is not an absolute path", path);
  }
  const auto lock = lock_loading();
  std::vector<void*> opened;
  opened.reserve(paths.size());
  std::vector<std::pair<std::string, std::string>> deferred;  // Path and error.
  for (const std::string& path : std::span(paths).first(paths.size() - 1)) {
    if (has_own_copy(path)) continue;
    // One that cannot be loaded alone may yet come with the last, through that one's run path.
    if (void* handle = open_dependency(path)) {
      opened.push_back(handle);
    } else {
      deferred.emplace_back(path, linker_error());
    }
  }
  void* library = dlopen(paths.back().c_str(), RTLD_NOW | RTLD_LOCAL);
  std::string error;
  if (library == nullptr) {
    error = deferred.empty() ? linker_error() : deferred.front().second;
  } else {
    opened.push_back(library);
    // The dynamic linker may have put some other file, which nobody has checked, in its place.
    for (const auto& [path, reason] : deferred) {
      if (error.empty() && !is_loaded(path)) error = reason;
    }
  }
  if (error.empty()) return library;
  // Left loaded, these would capture the next candidate's dependencies by SONAME.
  for (; !opened.empty(); opened.pop_back()) dlclose(opened.back());
  reject("load_failed", "the dynamic linker refused it: {}", error);
}

void* open_loaded(const LoadedObject& object) {
  const char* name = object.linker_name.empty() ? nullptr : object.linker_name.c_str();
  if (void* handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return handle;
  reject("load_failed", "{} is no longer loaded", object.path);
}

void* find_symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  // The host must not find our error when it next asks for its own.
  if (address == nullptr) dlerror();
  return address;
}

void* require_symbol(void* library, const char* name) {
  if (void* address = dlsym(library, name)) return address;
  reject("missing_symbol", "it does not export {} ({})", name, linker_error());
}

}  // namespace rocd::impl
