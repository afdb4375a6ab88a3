// What the dynamic linker reads of an object: its program headers and dynamic section. Section
// headers play no part, so this works for stripped files and for objects in memory alike.
#pragma once

#include <elf.h>

#include <span>
#include <string>
#include <vector>

#include "loader/bytes.hpp"

namespace rocd::impl {

struct DynamicSection {
  std::string soname;
  std::vector<std::string> needed;
  std::string rpath;  ///< Empty if there is a RUNPATH, which cancels it.
  std::string runpath;
  uint64_t flags_1 = 0;

  // Virtual addresses; 0 where the table is absent.
  uint64_t strings = 0;
  uint64_t string_bytes = 0;
  uint64_t symbols = 0;
  uint64_t gnu_hash = 0;
  uint64_t sysv_hash = 0;
  uint64_t symbol_versions = 0;
  uint64_t versions_defined = 0;
  uint64_t versions_needed = 0;
};

/// `image` reads by virtual address. Throws Declined.
DynamicSection read_dynamic_section(std::span<const Elf64_Phdr> segments, const ReadBytes& image);

/// The readable segment whose initial contents hold the range. Throws Declined if none does.
const Elf64_Phdr& segment_holding(std::span<const Elf64_Phdr> segments, uint64_t address,
                                  uint64_t size);

bool wants_executable_stack(std::span<const Elf64_Phdr> segments);

}  // namespace rocd::impl
