#pragma once

#include "loader/dynamic_section.hpp"
#include "loader/files.hpp"

namespace rocd::impl {

/// What opening an ElfFile reads; everything else waits until it is asked for.
struct ElfLayout {
  std::string real_path;
  FileStatus status;
  Elf64_Ehdr header{};
  std::vector<Elf64_Phdr> segments;
  DynamicSection dynamic;
};

}  // namespace rocd::impl
