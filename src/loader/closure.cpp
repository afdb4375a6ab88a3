#include "loader/closure.hpp"

#include <algorithm>
#include <set>

#include "loader/elf_layout.hpp"
#include "loader/library_names.hpp"

namespace rocd::impl {
namespace {

#ifdef __aarch64__
constexpr unsigned kHostMachine = EM_AARCH64;
#else
constexpr unsigned kHostMachine = EM_X86_64;
#endif

constexpr std::size_t kMaxMembers = 1024;

std::string machine_name(unsigned machine) {
  constexpr std::pair<unsigned, const char*> kNames[] = {{EM_X86_64, "x86-64"},
                                                         {EM_AARCH64, "aarch64"},
                                                         {EM_PPC64, "ppc64"},
                                                         {EM_RISCV, "riscv64"},
                                                         {EM_AMDGPU, "an AMD GPU"}};
  for (const auto& [number, name] : kNames) {
    if (number == machine) return name;
  }
  return text("ELF machine {}", machine);
}

/// Nothing for a path that is relative, or that holds a token other than $ORIGIN.
std::optional<std::string> expand_origin(std::string_view path, const Member& member) {
  std::string start;
  for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
    if (!path.starts_with(token)) continue;
    start = parent_of(member.file.path);
    path.remove_prefix(token.size());
  }
  if (path.find('$') != std::string_view::npos) return std::nullopt;
  std::string expanded = start + std::string(path);
  while (expanded.ends_with("/.") || expanded.ends_with('/')) expanded.pop_back();
  return expanded.starts_with('/') ? std::optional(expanded) : std::nullopt;
}

void append(std::vector<std::string>& list, const std::vector<std::string>& more) {
  for (const std::string& entry : more) {
    if (std::ranges::find(list, entry) == list.end()) list.push_back(entry);
  }
}

std::vector<std::string> beside(const std::string& path) {
  if (path.empty()) return {};
  return {parent_of(path), parent_of(real_path(path))};
}

/// `name` itself, then its other versions: a wheel's libfoo.so may have the SONAME libfoo.so.2.
std::vector<std::string> spellings_in(const std::vector<std::string>& listing,
                                      const std::string& name) {
  const std::string start = std::string(library_stem(name)) + ".so";
  std::vector<std::string> spellings = {name};
  for (auto entry = std::ranges::lower_bound(listing, start);
       entry != listing.end() && entry->starts_with(start); ++entry) {
    if (*entry != name) spellings.push_back(*entry);
  }
  return spellings;
}

void visit_leaves_first(const Member* member, std::set<const Member*>& seen,
                        std::vector<const Member*>& order) {
  if (member == nullptr || !seen.insert(member).second) return;
  for (const auto& [name, dependency] : member->dependencies) {
    visit_leaves_first(dependency, seen, order);
  }
  order.push_back(member);
}

}  // namespace

std::optional<Reason> unloadable(const FoundFile& file) {
  if (!file.elf) return file.unreadable;
  const ElfLayout& layout = file.elf->layout();
  if (layout.header.e_machine != kHostMachine) {
    return Reason{"wrong_machine",
                  text("it is built for {}; this process is {}",
                       machine_name(layout.header.e_machine), machine_name(kHostMachine)),
                  text("Install a build for {}", machine_name(kHostMachine))};
  }
  if (layout.header.e_type != ET_DYN || layout.dynamic.symbols == 0 ||
      (layout.dynamic.flags_1 & (DF_1_PIE | DF_1_NOOPEN)) != 0) {
    return Reason{"not_a_library", "it is an ELF file, but not a library that dlopen accepts"};
  }
  return std::nullopt;
}

const DynamicSection& Member::dynamic() const {
  return loaded != nullptr ? loaded->dynamic : file.elf->layout().dynamic;
}

const SymbolTable& Member::symbols() const {
  try {
    return loaded != nullptr ? loaded->symbols() : file.elf->symbols();
  } catch (const Declined& declined) {
    reject(declined.reason().code.c_str(), "{}: {}", file.path, declined.reason().message);
  }
}

bool Member::is_hip() const {
  if (loaded != nullptr) return loaded->is_hip;
  return file.elf->layout().may_be_hip && is_hip_runtime(dynamic(), symbols());
}

std::string Member::chain() const {
  const std::string name = file_name_of(file.path);
  return needed_by == nullptr ? name : text("{} -> {}", needed_by->chain(), name);
}

Closure::Closure(const Surroundings& surroundings, const FoundFile& root, const FoundFile* hip,
                 bool with_companions)
    : surroundings_(surroundings), with_companions_(with_companions) {
  if (const auto loaded = surroundings.process.hip_runtimes(); !loaded.empty()) {
    hip_path_ = loaded.front()->path;
  }
  if (hip != nullptr) hip_path_ = hip->path;
  const Member* runtime = hip != nullptr ? add_tree(*hip) : nullptr;
  root_ = add_tree(root);
  std::set<const Member*> seen;
  visit_leaves_first(runtime, seen, order_);
  visit_leaves_first(root_, seen, order_);
}

bool Closure::involves_hip() const {
  return std::ranges::any_of(missing_, has_hip_name, &MissingDependency::name) ||
         std::ranges::any_of(members_, &Member::is_hip);
}

const Member* Closure::add_tree(const FoundFile& file) {
  const Member* top = add_file(file, nullptr);
  // Breadth first, like the dynamic linker: the first to ask for a name decides what it means.
  for (; resolved_ < members_.size(); ++resolved_) {
    require_at_most(members_.size(), kMaxMembers, "or more dependencies");
    Member& member = members_[resolved_];
    add_dependencies(member);
    if (with_companions_ && member.is_hip()) add_companions(member);
  }
  return top;
}

Member* Closure::add_file(const FoundFile& file, const Member* needed_by) {
  const Inode inode = file.elf->layout().status.inode;
  for (Member& member : members_) {
    if (member.file.elf && member.file.elf->layout().status.inode == inode) return &member;
  }
  return &members_.emplace_back(Member{file, surroundings_.process.loaded_from(inode), needed_by});
}

Member* Closure::add_loaded(const LoadedObject& object, const Member* needed_by) {
  for (Member& member : members_) {
    if (member.loaded == &object) return &member;
  }
  FoundFile file = surroundings_.files.inspect(object.path);
  file.origin = "already loaded";
  return &members_.emplace_back(Member{std::move(file), &object, needed_by});
}

void Closure::add_dependencies(Member& member) {
  for (const std::string& name : member.dynamic().needed) {
    std::string near_miss;
    if (const Member* dependency = resolve(member, name, near_miss)) {
      member.dependencies.emplace_back(name, dependency);
    } else if (member.loaded == nullptr) {
      missing_.push_back({&member, name, near_miss});
    }
  }
}

void Closure::add_companions(Member& hip) {
  for (const std::string& name : hip_companions(hip.dynamic())) {
    Member* companion = nullptr;
    if (const LoadedObject* object = surroundings_.process.bound_to(name)) {
      if (linker_finds(hip, name, surroundings_.files.inspect(object->path))) continue;
      companion = add_loaded(*object, &hip);
    } else if (hip.loaded == nullptr) {
      std::string ignored;
      const auto file = search(hip, name, ignored);
      // HIP opens it only when it needs it, so leave it alone if HIP will find it.
      if (file && !linker_finds(hip, name, *file)) companion = add_file(*file, &hip);
    }
    if (companion == nullptr) continue;
    companion->is_companion = true;
    hip.dependencies.emplace_back(name, companion);
    return;
  }
}

const Member* Closure::resolve(const Member& member, const std::string& name,
                               std::string& near_miss) {
  const Process& process = surroundings_.process;
  if (const LoadedObject* object = process.bound_to(name)) return add_loaded(*object, &member);
  for (const Member& other : members_) {
    if (!name.empty() && other.dynamic().soname == name) return &other;
  }
  const auto file = search(member, name, near_miss);
  if (!file) return nullptr;
  const bool is_loaded = process.loaded_from(file->elf->layout().status.inode) != nullptr;
  return member.loaded == nullptr || is_loaded ? add_file(*file, &member) : nullptr;
}

std::optional<FoundFile> Closure::search(const Member& member, const std::string& name,
                                         std::string& near_miss) {
  FileCache& files = surroundings_.files;
  if (name.find('/') != std::string::npos) {
    const auto path = expand_origin(name, member);
    if (!path || unloadable(files.inspect(*path))) return std::nullopt;
    return files.inspect(*path);
  }
  const auto suits = [&](const FoundFile& file) {
    std::optional<Reason> fault = unloadable(file);
    // Loading a file beforehand satisfies only its SONAME. For any other name the dynamic linker
    // searches by itself, and must arrive at the same file.
    if (!fault && (file.elf->soname() == name || linker_finds(member, name, file))) return true;
    if (near_miss.empty() && file_name_of(file.path) == name) {
      near_miss = text("{} is of no use: {}", file.path,
                       fault ? fault->message
                             : text("its SONAME is \"{}\", and the dynamic linker would not "
                                    "find it by its file name",
                                    file.elf->soname()));
    }
    return false;
  };
  for (const std::string& directory : directories_for(member, name)) {
    const bool is_file = !is_directory(directory);
    for (const auto& spelling :
         is_file ? Directories{""} : spellings_in(files.names_in(directory), name)) {
      const std::string path = is_file ? directory : text("{}/{}", directory, spelling);
      if (!file_status(path)) continue;
      if (FoundFile file = files.inspect(path); suits(file)) {
        file.origin = text("needed by {}", file_name_of(member.file.path));
        return file;
      }
    }
  }
  return std::nullopt;
}

/// Files named by ROCM_DISPATCH_LIB_PATH take their place among the directories.
Closure::Directories Closure::directories_for(const Member& member, const std::string& name) const {
  const SearchPath& search = surroundings_.search;
  Directories directories;
  if (is_language_runtime(name)) {
    const LoadedObject* libc = surroundings_.process.bound_to("libc.so.6");
    if (libc != nullptr) directories.push_back(parent_of(libc->path));
    append(directories, search.system_directories);
    return directories;
  }
  append(directories, run_path(member, member.dynamic().runpath, name));
  for (const Member* user = &member; user != nullptr; user = user->needed_by) {
    if (!member.dynamic().runpath.empty()) break;
    append(directories, run_path(*user, user->dynamic().rpath, name));
  }
  for (const Member* user = &member; user != nullptr; user = user->needed_by) {
    append(directories, beside(user->file.path));
  }
  append(directories, beside(hip_path_));
  for (const SearchLocation& location : search.locations) {
    if (!location.path.empty()) append(directories, {location.path});
  }
  if (!is_vendor_library(name)) {
    append(directories, search.ld_library_path);
    append(directories, search.system_directories);
  }
  return directories;
}

/// An RPATH or RUNPATH, kept from leading `name` out of a sysroot or a hermetic search.
Closure::Directories Closure::run_path(const Member& member, const std::string& list,
                                       const std::string& name) const {
  const SearchPath& search = surroundings_.search;
  Directories directories;
  for (const std::string& entry : split(list, ':')) {
    const auto directory = expand_origin(entry, member);
    if (!directory) continue;
    const bool confined = entry.starts_with('/') && is_vendor_library(name);
    if (confined && search.hermetic) continue;
    directories.push_back(confined && is_system_location(entry) ? search.sysroot + *directory
                                                                : *directory);
  }
  return directories;
}

/// Whether the dynamic linker, left to itself, takes `file` when `member` asks for `name`.
bool Closure::linker_finds(const Member& member, const std::string& name,
                           const FoundFile& file) const {
  Directories directories = run_path(member, member.dynamic().rpath, "");
  append(directories, surroundings_.search.ld_library_path);
  append(directories, run_path(member, member.dynamic().runpath, ""));
  append(directories, surroundings_.search.system_directories);
  for (const std::string& directory : directories) {
    const std::string path = text("{}/{}", directory, name);
    if (!file_status(path)) continue;
    // It passes over files for other machines, but stops at any other.
    const auto fault = unloadable(surroundings_.files.inspect(path));
    if (fault && (fault->code == "wrong_machine" || fault->code == "wrong_elf_class")) continue;
    return same_file(path, file.path);
  }
  return false;
}

}  // namespace rocd::impl
