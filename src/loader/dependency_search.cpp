#include "loader/dependency_search.hpp"

#include <algorithm>

#include "loader/library_names.hpp"
#include "loader/linker_path.hpp"

namespace rocd::impl {
namespace {

void append(std::vector<std::string>& list, const std::vector<std::string>& more) {
  for (const std::string& entry : more) {
    if (std::ranges::find(list, entry) == list.end()) list.push_back(entry);
  }
}

/// Whether a directory belongs to the distribution or to a system-wide ROCm.
bool is_system_location(std::string_view directory) {
  return directory.starts_with("/usr/") || directory.starts_with("/lib") ||
         directory.starts_with("/opt/rocm");
}

/// An RPATH or RUNPATH of the object at `path`.
std::vector<std::string> run_path(const std::string& list, const std::string& path) {
  std::vector<std::string> directories;
  for (const std::string& entry : split(list, ':')) {
    if (const auto directory = expand_origin(entry, path)) directories.push_back(*directory);
  }
  return directories;
}

/// Directories, and among them the files that ROCM_DISPATCH_LIB_PATH names.
std::vector<std::string> places_for(const Surroundings& surroundings, const Member& member,
                                    const std::string& name, const std::string& hip_path) {
  const SearchPath& search = surroundings.search;
  std::vector<std::string> places;
  if (is_language_runtime(name)) {
    const LoadedObject* libc = surroundings.process.bound_to("libc.so.6");
    if (libc != nullptr) places.push_back(parent_of(libc->path));
    append(places, search.system_directories);
    return places;
  }
  // A wheel's run path may name /opt/rocm, whose libraries are of another release than a HIP
  // runtime from elsewhere. So those entries wait for the runtime's own.
  std::vector<std::string> system_wide;
  const auto add_run_path = [&](const Member& owner, const std::string& list) {
    for (const std::string& entry : split(list, ':')) {
      const auto directory = expand_origin(entry, owner.file.path);
      // It must not lead `name` out of a sysroot or a hermetic search.
      const bool confined = entry.starts_with('/') && is_vendor_library(name);
      if (!directory || (confined && search.hermetic)) continue;
      if (confined && is_system_location(entry)) {
        system_wide.push_back(search.sysroot + *directory);
      } else {
        append(places, {*directory});
      }
    }
  };
  if (member.dynamic().runpath.empty()) {
    for (const Member* user = &member; user != nullptr; user = user->needed_by) {
      add_run_path(*user, user->dynamic().rpath);
    }
  } else {
    add_run_path(member, member.dynamic().runpath);
  }
  for (const Member* user = &member; user != nullptr; user = user->needed_by) {
    append(places, {parent_of(user->file.path), parent_of(real_path(user->file.path))});
  }
  append(places, directories_of_install(hip_path));
  append(places, system_wide);
  for (const SearchLocation& location : search.locations) {
    if (!location.path.empty()) append(places, {location.path});
  }
  if (!is_vendor_library(name)) {
    append(places, search.ld_library_path);
    append(places, search.system_directories);
  }
  return places;
}

/// The files in `place` that might answer to `name`.
std::vector<std::string> paths_in(FileCache& files, const std::string& place,
                                  const std::string& name) {
  if (!is_directory(place)) return {place};
  // The name itself, then its other versions: a wheel's libfoo.so may have the SONAME libfoo.so.2.
  std::vector<std::string> paths = {text("{}/{}", place, name)};
  const std::vector<std::string>& listing = files.names_in(place);
  const std::string start = std::string(library_stem(name)) + ".so";
  for (auto entry = std::ranges::lower_bound(listing, start);
       entry != listing.end() && entry->starts_with(start); ++entry) {
    if (*entry != name) paths.push_back(text("{}/{}", place, *entry));
  }
  return paths;
}

}  // namespace

std::optional<FoundFile> find_dependency(const Surroundings& surroundings, const Member& member,
                                         const std::string& name, const std::string& hip_path,
                                         std::string& near_miss) {
  FileCache& files = surroundings.files;
  if (name.find('/') != std::string::npos) {
    const auto path = expand_origin(name, member.file.path);
    if (!path || unloadable(files.inspect(*path))) return std::nullopt;
    return files.inspect(*path);
  }
  for (const std::string& place : places_for(surroundings, member, name, hip_path)) {
    for (const std::string& path : paths_in(files, place, name)) {
      if (!file_status(path)) continue;
      FoundFile file = files.inspect(path);
      const std::optional<Reason> fault = unloadable(file);
      // Loading a file beforehand satisfies only its SONAME. For any other name the dynamic linker
      // searches by itself, and must arrive at the same file.
      if (!fault &&
          (file.elf->soname() == name || linker_finds(surroundings, member, name, file))) {
        file.origin = text("needed by {}", file_name_of(member.file.path));
        return file;
      }
      if (!near_miss.empty() || file_name_of(path) != name) continue;
      near_miss = text("{} is of no use: {}", path,
                       fault ? fault->message
                             : text("its SONAME is \"{}\", and the dynamic linker would not "
                                    "find it by its file name",
                                    file.elf->soname()));
    }
  }
  return std::nullopt;
}

bool linker_finds(const Surroundings& surroundings, const Member& member, const std::string& name,
                  const FoundFile& file) {
  // Each member gets a dlopen of its own, so it inherits no RPATH but the program's.
  const DynamicSection& dynamic = member.dynamic();
  const LoadedObject& program = surroundings.process.objects.front();
  std::vector<std::string> directories = run_path(dynamic.rpath, member.file.path);
  if (dynamic.runpath.empty()) append(directories, run_path(program.dynamic.rpath, program.path));
  append(directories, surroundings.search.effective_ld_library_path);
  append(directories, run_path(dynamic.runpath, member.file.path));
  append(directories, surroundings.search.system_directories);
  for (const std::string& directory : directories) {
    const std::string path = text("{}/{}", directory, name);
    if (!file_status(path)) continue;
    // It passes over files for other machines, but stops at any other.
    const auto fault = unloadable(surroundings.files.inspect(path));
    if (fault && (fault->code == "wrong_machine" || fault->code == "wrong_elf_class")) continue;
    return same_file(path, file.path);
  }
  return false;
}

}  // namespace rocd::impl
