#include "loader/load_checks.hpp"

#include <algorithm>

#include "loader/elf_layout.hpp"
#include "loader/library_names.hpp"
#include "loader/symbol_checks.hpp"

namespace rocd::impl {
namespace {

std::string describe(const std::string& path, const DynamicSection& dynamic) {
  return dynamic.soname.empty() ? path : text("{} ({})", dynamic.soname, path);
}

/// What was judged must be what dlopen will give.
void check_unchanged(const FoundFile& file, const Process& process) {
  const ElfLayout& layout = file.elf->layout();
  if (file_status(file.path) != layout.status) {
    throw Declined({"file_changed", "it has changed since it was found", "Create a new context"});
  }
  const LoadedObject* loaded = process.bound_to(file.path);
  if (loaded == nullptr) loaded = process.loaded_from(layout.status.inode);
  const auto same = [](const Elf64_Phdr& a, const Elf64_Phdr& b) {
    return std::memcmp(&a, &b, sizeof a) == 0;
  };
  if (loaded != nullptr && !std::ranges::equal(loaded->segments, layout.segments, same)) {
    throw Declined({"file_changed", "it has been replaced since the process loaded it",
                    "Restart the process"});
  }
}

/// `chosen` is the runtime that the process is to get, if it has none yet.
void check_one_hip(const Closure& closure, const Process& process, const FoundFile* chosen) {
  const auto loaded = process.hip_runtimes();
  if (loaded.size() > 1) throw Declined(two_hip_runtimes(loaded));
  if (loaded.empty() && chosen == nullptr) return;
  const std::string ours = loaded.empty() ? describe(chosen->path, chosen->elf->layout().dynamic)
                                          : describe(loaded[0]->path, loaded[0]->dynamic);
  const auto refuse_second = [&](const std::string& what) {
    throw Declined(
        {"second_hip_runtime", text("{}, but the process's one HIP runtime is {}", what, ours),
         loaded.empty() ? "Install a build for that runtime, or put the runtime that this one "
                          "needs first in ROCM_DISPATCH_LIB_PATH"
                        : "Install a build for the runtime that is loaded"});
  };
  for (const MissingDependency& missing : closure.missing()) {
    if (!has_hip_name(missing.name)) continue;
    refuse_second(text("{} needs {}", missing.needed_by->chain(), missing.name));
  }
  for (const Member* member : closure.leaves_first()) {
    if (member->loaded != nullptr || !member->is_hip()) continue;
    if (loaded.empty() && same_file(member->file.path, chosen->path)) continue;
    const std::string second = describe(member->file.path, member->dynamic());
    refuse_second(member->needed_by == nullptr
                      ? text("it is {}", second)
                      : text("{} needs {}", member->needed_by->chain(), second));
  }
}

void check_complete(const Closure& closure) {
  if (closure.missing().empty()) return;
  const MissingDependency& first = closure.missing().front();
  std::vector<std::string> names;
  for (const MissingDependency& missing : closure.missing()) {
    if (std::ranges::count(names, missing.name) == 0) names.push_back(missing.name);
  }
  throw Declined({"missing_dependency",
                  text("{} needs {}, which was not found{}{}", first.needed_by->chain(), first.name,
                       first.near_miss.empty() ? "" : "; ", first.near_miss),
                  text("Install {}, or add the directory to ROCM_DISPATCH_LIB_PATH", join(names))});
}

void check_stack(const Member& member, const Process& process, std::vector<Reason>& notes) {
  if (!wants_executable_stack(member.file.elf->layout().segments)) return;
  Reason reason{
      "executable_stack",
      text("{} asks for an executable stack, which glibc refuses from 2.41", member.file.path),
      text("patchelf --clear-execstack '{}'", member.file.path)};
  if (process.refuses_executable_stack) throw Declined(reason);
  notes.push_back(std::move(reason));
}

/// Statics of the standard library's templates, which every C++ library shares harmlessly.
bool is_standard_symbol(std::string_view name) {
  if (!name.starts_with("_Z")) return false;
  name.remove_prefix(2);
  for (const std::string_view special : {"GV", "TI", "TS", "TV"}) {
    if (name.starts_with(special)) name.remove_prefix(special.size());
  }
  name.remove_prefix(std::min(name.find_first_not_of("ZNK"), name.size()));
  return name.starts_with('S') || name.starts_with("9__gnu_cxx") || name.starts_with("6__pstl");
}

/// How a second build would get entangled with `loaded`; empty if it would not.
std::string interference(const Member& second, const LoadedObject& loaded, const Closure& closure) {
  for (const Member* member : closure.leaves_first()) {
    for (const auto& [name, dependency] : member->dependencies) {
      if (member->loaded != nullptr || dependency->loaded != &loaded) continue;
      if (name != second.dynamic().soname) continue;
      return text("{} would bind to that one, by the SONAME {}", member->file.path, name);
    }
  }
  const SymbolTable& symbols = second.symbols();
  bool may_be_global = true;
  for (uint32_t i = 0; i < symbols.size(); ++i) {
    const Symbol symbol = symbols.at(i);
    if (!symbol.is_export || is_standard_symbol(symbol.name)) continue;
    if (symbol.binding == STB_GNU_UNIQUE) {
      // The process has one table of these, by name alone.
      const auto other = loaded.symbols().find(symbol.name);
      if (other && other->binding == STB_GNU_UNIQUE) {
        return text("they would share the unique symbol {}", symbol.name);
      }
    } else if (may_be_global && symbol.binding == STB_GLOBAL && !symbol.name.starts_with("rocd_")) {
      const auto other = loaded.symbols().find(symbol.name, symbol.version);
      if (!other) continue;
      const void* address = global_symbol(*other);
      if (loaded.holds(address)) {
        return text("that one is in the global scope, so its {} would replace this one's",
                    symbol.name);
      }
      may_be_global = address != nullptr;
    }
  }
  return "";
}

std::string family_of(const std::string& path, const DynamicSection& dynamic) {
  return std::string(library_family(dynamic.soname.empty() ? file_name_of(path) : dynamic.soname));
}

/// RTLD_LOCAL does not keep two builds of a library apart, so refuse one that would interfere.
void check_second_copy(const Member& member, const Closure& closure, const Process& process) {
  const std::string family = family_of(member.file.path, member.dynamic());
  for (const LoadedObject& loaded : process.objects) {
    if (family_of(loaded.path, loaded.dynamic) != family) continue;
    if (const std::string how = interference(member, loaded, closure); !how.empty()) {
      throw Declined({"second_copy",
                      text("{} cannot be loaded beside {}: {}", member.file.path, loaded.path, how),
                      "Use the copy that is loaded, or load this one first"});
    }
  }
}

LoadPlan judge(const Closure& closure, const Surroundings& surroundings, const HipChoice& hip) {
  const Process& process = surroundings.process;
  LoadPlan plan;
  for (const Member* member : closure.leaves_first()) {
    if (member->file.elf) plan.files.push_back(member->file);
  }
  try {
    const FoundFile* chosen = hip.file ? &*hip.file : nullptr;
    if (closure.root().is_hip()) chosen = &closure.root().file;
    if (closure.involves_hip()) check_one_hip(closure, process, chosen);
    check_complete(closure);
    if (hip.problem) throw Declined(*hip.problem);
    check_symbols(closure, surroundings.files.home());
    for (const Member* member : closure.leaves_first()) {
      if (member->loaded != nullptr) continue;
      check_stack(*member, process, plan.notes);
      check_second_copy(*member, closure, process);
    }
  } catch (const Declined& declined) {
    plan.rejection = declined.reason();
  }
  return plan;
}

}  // namespace

Reason two_hip_runtimes(const std::vector<const LoadedObject*>& runtimes) {
  return {"two_hip_runtimes",
          text("the process has loaded two HIP runtimes, which share no memory or streams: {} "
               "and {}",
               runtimes[0]->path, runtimes[1]->path),
          "Make every part of the program use the same ROCm"};
}

LoadPlan make_plan(const Surroundings& surroundings, const FoundFile& file,
                   const std::function<HipChoice()>& choose_hip) {
  if (auto reason = unloadable(file)) return {.rejection = std::move(reason)};
  const Process& process = surroundings.process;
  try {
    check_unchanged(file, process);
    const Closure alone(surroundings, file, nullptr, /*with_companions=*/false);
    if (!alone.involves_hip()) return judge(alone, surroundings, {});

    const bool needs_choice = process.hip_runtimes().empty() && !alone.root().is_hip();
    const HipChoice hip = needs_choice ? choose_hip() : HipChoice();
    const FoundFile* runtime = hip.file ? &*hip.file : nullptr;
    const Closure full(surroundings, file, runtime, /*with_companions=*/true);
    LoadPlan plan = judge(full, surroundings, hip);
    if (!plan.rejection || std::ranges::none_of(full.leaves_first(), &Member::is_companion)) {
      return plan;
    }
    // A companion that cannot be loaded is HIP's to report, should it ever need it.
    return judge(Closure(surroundings, file, runtime, /*with_companions=*/false), surroundings,
                 hip);
  } catch (const Declined& declined) {
    return {.rejection = declined.reason()};
  }
}

}  // namespace rocd::impl
