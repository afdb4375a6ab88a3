#include "loader/closure.hpp"

#include <algorithm>
#include <set>

#include "loader/dependency_search.hpp"
#include "loader/elf_layout.hpp"
#include "loader/library_names.hpp"

namespace rocd::impl {
namespace {

constexpr std::size_t kMaxMembers = 1024;

#ifdef __aarch64__
constexpr unsigned kHostMachine = EM_AARCH64;
#else
constexpr unsigned kHostMachine = EM_X86_64;
#endif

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

std::string path_of_runtime(const Process& process, const FoundFile* chosen) {
  if (chosen != nullptr) return chosen->path;
  const auto loaded = process.hip_runtimes();
  return loaded.empty() ? "" : loaded.front()->path;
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
    throw_declined(declined.reason().code.c_str(), "{}: {}", file.path, declined.reason().message);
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
    : surroundings_(surroundings),
      hip_path_(path_of_runtime(surroundings.process, hip)),
      with_companions_(with_companions) {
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
      if (linker_finds(surroundings_, hip, name, surroundings_.files.inspect(object->path)))
        continue;
      companion = add_loaded(*object, &hip);
    } else if (hip.loaded == nullptr) {
      std::string ignored;
      const auto file = find_dependency(surroundings_, hip, name, hip_path_, ignored);
      // HIP opens it only when it needs it, so leave it alone if HIP will find it.
      if (file && !linker_finds(surroundings_, hip, name, *file)) companion = add_file(*file, &hip);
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
  const auto file = find_dependency(surroundings_, member, name, hip_path_, near_miss);
  if (!file) return nullptr;
  const bool is_loaded = process.loaded_from(file->elf->layout().status.inode) != nullptr;
  return member.loaded == nullptr || is_loaded ? add_file(*file, &member) : nullptr;
}

}  // namespace rocd::impl
