// The calls to dlopen and dlsym, which loader.hpp and process.hpp declare.
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>

#include <cerrno>
#include <climits>
#include <new>

#include "loader/bytes.hpp"
#include "loader/library_names.hpp"
#include "loader/loader.hpp"
#include "loader/process.hpp"

namespace rocd::impl {
namespace {

std::string linker_error() {
  const char* error = dlerror();
  return error != nullptr ? error : "no reason given";
}

/// If dlopen is cut short, by a failed malloc or by a fork, glibc keeps the library without having
/// initialised it, and hands it out from then on. Calling it would crash. Guarded by lock_linker().
void* half_loaded = nullptr;
char latest_path[PATH_MAX];

void note_remains() {
  if (void* remains = dlopen(latest_path, RTLD_LAZY | RTLD_NOLOAD)) half_loaded = remains;
  dlerror();
}

/// The linker words a failed mmap the same way for a full address space and for a noexec mount.
bool has_room_for(const char* path) {
  constexpr uint64_t kMargin = 4 << 20;
  uint64_t bytes = kMargin;
  try {
    const OpenFile file(path);
    const ReadBytes read = [&](uint64_t at, uint64_t size) { return file.read(at, size); };
    const auto header = read_value<Elf64_Ehdr>(read, 0);
    for (const auto& segment : read_array<Elf64_Phdr>(read, header.e_phoff, header.e_phnum)) {
      if (segment.p_type == PT_LOAD) bytes += segment.p_memsz;
    }
  } catch (const Declined&) {
    return true;
  }
  void* room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

/// Null if the file is refused. Want of memory is no fault of the file's.
void* open_library(const char* path, int flags) {
  const auto lock = lock_linker();
  if (take_interrupted_dlopen()) note_remains();
  const bool loads = (flags & RTLD_NOLOAD) == 0;
  if (loads) copy_text(latest_path, path);
  const uint64_t before = process_generation();
  errno = 0;
  void* handle = dlopen(path, flags);
  if (handle != nullptr && handle == half_loaded) {
    throw Declined({"half_loaded",
                    text("the dynamic linker stopped part-way through loading {}", path),
                    "Restart the process"});
  }
  // Only malloc sets errno here: the linker keeps its own errors for dlerror.
  if (handle != nullptr || (errno != ENOMEM && (!loads || has_room_for(path)))) return handle;
  if (loads && process_generation() != before) note_remains();
  dlerror();
  throw std::bad_alloc();
}

/// Closed unless they are kept: they would capture the next candidate's dependencies by SONAME.
struct OpenedLibraries {
  ~OpenedLibraries() {
    const auto lock = lock_linker();
    for (; !handles.empty(); handles.pop_back()) dlclose(handles.back());
  }

  std::vector<void*> handles;
};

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
  void* handle = open_library(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  return handle != nullptr ? handle : open_library(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

}  // namespace

void* load_exactly(const std::vector<std::string>& paths) {
  if (paths.empty()) throw_declined("load_failed", "there is no file to load");
  for (const std::string& path : paths) {
    if (!path.starts_with('/'))
      throw_declined("load_failed", "\"{}\" is not an absolute path", path);
  }
  const auto lock = lock_loading();
  OpenedLibraries opened;
  opened.handles.reserve(paths.size());
  std::vector<std::pair<std::string, std::string>> deferred;  // Path and error.
  for (const std::string& path : std::span(paths).first(paths.size() - 1)) {
    if (has_own_copy(path)) continue;
    // One that cannot be loaded alone may yet come with the last, through that one's run path.
    if (void* handle = open_dependency(path)) {
      opened.handles.push_back(handle);
    } else {
      deferred.emplace_back(path, linker_error());
    }
  }
  void* library = open_library(paths.back().c_str(), RTLD_NOW | RTLD_LOCAL);
  std::string error;
  if (library == nullptr) {
    error = deferred.empty() ? linker_error() : deferred.front().second;
  } else {
    opened.handles.push_back(library);
    // The dynamic linker may have put some other file, which nobody has checked, in its place.
    for (const auto& [path, reason] : deferred) {
      if (error.empty() && !is_loaded(path)) error = reason;
    }
  }
  if (!error.empty()) throw_declined("load_failed", "the dynamic linker refused it: {}", error);
  opened.handles.clear();
  return library;
}

void* open_loaded(const LoadedObject& object) {
  const char* name = object.linker_name.empty() ? nullptr : object.linker_name.c_str();
  if (void* handle = open_library(name, RTLD_LAZY | RTLD_NOLOAD)) return handle;
  throw_declined("load_failed", "{} is no longer loaded", object.path);
}

void* find_symbol(void* library, const char* name) {
  void* address = dlsym(library, name);
  // The host must not find our error when it next asks for its own.
  if (address == nullptr) dlerror();
  return address;
}

void* require_symbol(void* library, const char* name) {
  if (void* address = dlsym(library, name)) return address;
  throw_declined("missing_symbol", "it does not export {} ({})", name, linker_error());
}

}  // namespace rocd::impl
