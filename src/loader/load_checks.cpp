#include "loader/load_checks.hpp"

#include <algorithm>
#include <span>

#include "loader/elf_layout.hpp"
#include "loader/gpu_code_cache.hpp"
#include "loader/library_names.hpp"
#include "support/hash.hpp"

namespace rocd::impl {
namespace {

[[noreturn]] void refuse(const char* code, std::string message, std::string fix) {
  throw Declined({code, std::move(message), std::move(fix)});
}

std::string describe(const std::string& path, const DynamicSection& dynamic) {
  return dynamic.soname.empty() ? path : text("{} ({})", dynamic.soname, path);
}

std::string describe(const Member& member) {
  return member.file.path + (member.loaded != nullptr ? " (already loaded)" : "");
}

/// What was judged must be what dlopen will give.
void check_unchanged(const FoundFile& file, const Process& process) {
  const ElfLayout& layout = file.elf->layout();
  if (file_status(file.path) != layout.status) {
    refuse("file_changed", "it has changed since it was found", "Create a new context");
  }
  const LoadedObject* loaded = process.bound_to(file.path);
  if (loaded == nullptr) loaded = process.loaded_from(layout.status.inode);
  const auto same = [](const Elf64_Phdr& a, const Elf64_Phdr& b) {
    return std::memcmp(&a, &b, sizeof a) == 0;
  };
  if (loaded != nullptr && !std::ranges::equal(loaded->segments, layout.segments, same)) {
    refuse("file_changed", "it has been replaced since the process loaded it",
           "Restart the process");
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
    refuse("second_hip_runtime", text("{}, but the process's one HIP runtime is {}", what, ours),
           loaded.empty() ? "Install a build for that runtime, or put the runtime that this one "
                            "needs first in ROCM_DISPATCH_LIB_PATH"
                          : "Install a build for the runtime that is loaded");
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
  refuse("missing_dependency",
         text("{} needs {}, which was not found{}{}", first.needed_by->chain(), first.name,
              first.near_miss.empty() ? "" : "; ", first.near_miss),
         text("Install {}, or add the directory to ROCM_DISPATCH_LIB_PATH", join(names)));
}

std::string newer_library_fix(const Member& supplier) {
  const std::string name = file_name_of(supplier.file.path);
  if (!is_language_runtime(name)) {
    return text("Use builds from one release, so that {} matches what needs it", name);
  }
  return name.starts_with("libstdc++") || name.starts_with("libgcc")
             ? text("Start the program with a newer {} in LD_PRELOAD, or use an older build", name)
             : "Use a build for this system's glibc, or an older one";
}

void check_versions(const Member& member) {
  const SymbolTable& symbols = member.symbols();
  for (const VersionNeed& need : symbols.versions_needed()) {
    const auto edge = std::ranges::find(member.dependencies, need.library,
                                        [](const auto& entry) { return entry.first; });
    if (edge == member.dependencies.end()) {
      // glibc would fail an assertion, which ends the process.
      reject("damaged_file", "{} needs a version of {}, which is not among its dependencies",
             member.file.path, need.library);
    }
    const Member& supplier = *edge->second;
    if (supplier.symbols().provides_version(need.version)) continue;
    std::string wanted = text("version {}", need.version);
    for (uint32_t i = 0; i < symbols.size(); ++i) {
      const Symbol symbol = symbols.at(i);
      if (!symbol.is_import || symbol.version != need.version) continue;
      wanted = text("{}@{}", symbol.name, symbol.version);
      break;
    }
    refuse("missing_symbol",
           text("{} needs {}, but {} has no such version", member.file.path, wanted,
                describe(supplier)),
           newer_library_fix(supplier));
  }
}

[[noreturn]] void refuse_import(const Member& member, const Symbol& symbol) {
  // A version tells which library should have had the symbol; otherwise any of them might.
  const auto& needs = member.symbols().versions_needed();
  const auto need = std::ranges::find(needs, symbol.version, &VersionNeed::version);
  std::vector<std::string> searched;
  for (const auto& [name, dependency] : member.dependencies) {
    if (need != needs.end() ? name == need->library : !is_language_runtime(name)) {
      searched.push_back(describe(*dependency));
    }
  }
  refuse("missing_symbol",
         text("{} needs {}{}{}, which is not in {}", member.file.path, symbol.name,
              symbol.version.empty() ? "" : "@", symbol.version,
              searched.empty() ? "the process" : join(searched, " or ")),
         "Use builds from one release");
}

/// Returns whether `scope` alone satisfies them, whatever else the process has loaded.
bool check_imports(const Member& member, const std::vector<const SymbolTable*>& scope) {
  const SymbolTable& symbols = member.symbols();
  bool self_contained = true;
  for (uint32_t i = 0; i < symbols.size(); ++i) {
    const Symbol symbol = symbols.at(i);
    if (!symbol.is_import || symbol.binding == STB_WEAK) continue;
    const SymbolName name(symbol.name);
    const auto defines = [&](const SymbolTable* table) {
      return table->find(name, symbol.version).has_value();
    };
    if (std::ranges::any_of(scope, defines)) continue;
    if (global_symbol(symbol) == nullptr) refuse_import(member, symbol);
    self_contained = false;
  }
  return self_contained;
}

/// Changes with any of the files, or with which satisfies which dependency.
uint64_t linking_key(std::span<const Member* const> members) {
  std::string facts = "rocm-dispatch symbols resolve 1";
  for (const Member* member : members) {
    facts += text("\n{} ", member->file.path);
    if (const auto& elf = member->file.elf) {
      facts += text("{} {} ", elf->identity(), elf->layout().fingerprint);
    }
    if (const LoadedObject* loaded = member->loaded) {
      // Its file may have been replaced since.
      facts.append(reinterpret_cast<const char*>(loaded->segments.data()),
                   loaded->segments.size() * sizeof(Elf64_Phdr));
    }
    for (const auto& [name, dependency] : member->dependencies) facts += dependency->file.path;
  }
  return stable_hash(facts);
}

/// With HIP come megabytes of symbol names, LLVM's among them. So an empty file, named for the
/// closure, tells later processes that it has passed.
void check_symbols(const Closure& closure, const std::string& home) {
  const CacheFolder passed(closure.involves_hip() ? home : "", kInspections, kMaxInspections);
  const auto has_passed = [&](uint64_t key) {
    return !passed.path().empty() && file_status(passed.path_of(key));
  };
  const std::span members(closure.leaves_first());
  const uint64_t key = linking_key(members);
  if (has_passed(key)) return;
  std::vector<const SymbolTable*> scope;
  for (const Member* member : members) scope.push_back(&member->symbols());
  // The runtime's own closure comes first, and has usually passed by itself.
  const auto hip = std::ranges::find_if(members, &Member::is_hip);
  const std::span runtime(members.begin(), hip == members.end() ? members.begin() : hip + 1);
  bool self_contained = true;
  for (const Member* member :
       members.subspan(has_passed(linking_key(runtime)) ? runtime.size() : 0)) {
    if (member->loaded != nullptr) continue;
    check_versions(*member);
    self_contained &= check_imports(*member, scope);
  }
  if (self_contained) static_cast<void>(passed.write(key, ""));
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

void check_second_copy(const Member& member, const Closure& closure, const Process& process) {
  const std::string family = family_of(member.file.path, member.dynamic());
  for (const LoadedObject& loaded : process.objects) {
    if (family_of(loaded.path, loaded.dynamic) != family) continue;
    if (const std::string how = interference(member, loaded, closure); !how.empty()) {
      refuse("second_copy",
             text("{} cannot be loaded beside {}: {}", member.file.path, loaded.path, how),
             "Use the copy that is loaded, or load this one first");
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
