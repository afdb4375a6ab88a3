// Input: a shared object or a code object.
#include "fuzz.hpp"
#include "loader/elf_file.hpp"
#include "loader/elf_layout.hpp"
#include "loader/symbol_table.hpp"

namespace rocd::fuzz {
namespace {

using namespace impl;

void check_symbols(const ElfFile& elf) {
  constexpr uint32_t kMostLookups = 32;
  const SymbolTable& table = elf.symbols();
  for (uint32_t i = 0; i < std::min(table.size(), kMostLookups); ++i) {
    const Symbol symbol = table.at(i);
    require(!symbol.is_import || !symbol.is_export);
    if (const auto found = table.find(symbol.name, symbol.version)) {
      require(found->is_export && found->name == symbol.name);
    }
    const auto bytes = elf.exported_bytes(symbol.name);
    require(!bytes || bytes->size() == table.find(symbol.name).value_or(Symbol()).size);
  }
  for (const VersionNeed& need : table.versions_needed())
    (void)table.provides_version(need.version);
  for (const std::string& name : elf.exports_containing("e")) {
    require(name.find('e') != std::string::npos);
  }
}

void check(const ElfFile& elf, std::string_view bytes) {
  require(bytes.starts_with(ELFMAG));
  const ElfLayout& layout = elf.layout();
  for (const Elf64_Phdr& segment : layout.segments) {
    // Otherwise dlopen would die of SIGBUS.
    require(segment.p_type != PT_LOAD || segment.p_filesz == 0 ||
            lies_within(segment.p_offset, segment.p_filesz, bytes.size()));
  }
  for (const auto& strings : {elf.needed(), elf.comments(), {elf.soname()}}) {
    for (const std::string& found : strings) require(bytes.find(found) != std::string_view::npos);
  }
  for (const TargetId& target : elf.gpu_code().targets) {
    require(TargetId::parse(target.str()) == target);
  }
  check_symbols(elf);
  (void)may_export(
      layout.dynamic,
      [&](uint64_t address, uint64_t size) {
        const Elf64_Phdr& segment = segment_holding(layout.segments, address, size);
        return std::string(bytes.substr(segment.p_offset + (address - segment.p_vaddr), size));
      },
      SymbolName("leaf"));
}

}  // namespace

bool test_input(std::string_view input) {
  const std::filesystem::path path = scratch_folder() / "library.so";
  write_file(path, input);
  try {
    check(ElfFile(path), input);
    return true;
  } catch (const Declined& declined) {
    require(!declined.reason().code.empty() && is_printable(sentence(declined.reason())));
    return false;
  }
}

}  // namespace rocd::fuzz
