#pragma once

#include "loader/dynamic_section.hpp"
#include "loader/files.hpp"

namespace rocd::impl {

/// What opening an ElfFile reads; everything else waits until it is asked for.
struct ElfLayout {
  std::string real_path;
  uint64_t fingerprint = 0;  ///< From before it was opened, so never newer than what was read.
  FileStatus status;
  Elf64_Ehdr header{};
  std::vector<Elf64_Phdr> segments;
  DynamicSection dynamic;
  bool may_be_hip = true;  ///< If not, its symbols need not be read to tell.
};

}  // namespace rocd::impl
