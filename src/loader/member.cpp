#include "loader/member.hpp"

#include "loader/elf_layout.hpp"
#include "loader/library_names.hpp"

namespace rocd::impl {
namespace {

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

}  // namespace rocd::impl
