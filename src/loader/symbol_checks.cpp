#include "loader/symbol_checks.hpp"

#include <algorithm>
#include <span>

#include "loader/elf_layout.hpp"
#include "loader/gpu_code_cache.hpp"
#include "loader/library_names.hpp"
#include "support/hash.hpp"

namespace rocd::impl {
namespace {

std::string path_and_state(const Member& member) {
  return member.file.path + (member.loaded != nullptr ? " (already loaded)" : "");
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
      throw_declined("damaged_file",
                     "{} needs a version of {}, which is not among its dependencies",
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
    throw Declined({"missing_symbol",
                    text("{} needs {}, but {} has no such version", member.file.path, wanted,
                         path_and_state(supplier)),
                    newer_library_fix(supplier)});
  }
}

[[noreturn]] void refuse_import(const Member& member, const Symbol& symbol) {
  // A version tells which library should have had the symbol; otherwise any of them might.
  const auto& needs = member.symbols().versions_needed();
  const auto need = std::ranges::find(needs, symbol.version, &VersionNeed::version);
  std::vector<std::string> searched;
  for (const auto& [name, dependency] : member.dependencies) {
    if (need != needs.end() ? name == need->library : !is_language_runtime(name)) {
      searched.push_back(path_and_state(*dependency));
    }
  }
  throw Declined({"missing_symbol",
                  text("{} needs {}{}{}, which is not in {}", member.file.path, symbol.name,
                       symbol.version.empty() ? "" : "@", symbol.version,
                       searched.empty() ? "the process" : join(searched, " or ")),
                  "Use builds from one release"});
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

}  // namespace

void check_symbols(const Closure& closure, const std::string& home) {
  // With HIP come megabytes of symbol names, LLVM's among them. So an empty file, named for the
  // closure, tells later processes that it has passed.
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

}  // namespace rocd::impl
