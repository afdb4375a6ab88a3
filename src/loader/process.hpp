// The objects loaded in this process, described from memory: their files may be gone or replaced.
#pragma once

#include <deque>
#include <memory>

#include "loader/files.hpp"
#include "loader/locks.hpp"
#include "loader/symbol_table.hpp"

namespace rocd::impl {

inline constexpr const char* kKernelFolder = "/rocm_dispatch";

struct LoadedObject {
  std::string linker_name;  ///< What dlopen knows it by; empty for the program.
  std::string path;         ///< Absolute, if it has a file.
  std::optional<Inode> inode;
  uint64_t base = 0;
  std::vector<Elf64_Phdr> segments;
  DynamicSection dynamic;
  bool is_hip = false;
  Lazy<SymbolTable> copied_symbols;

  /// Empty if it has been unloaded meanwhile.
  [[nodiscard]] const SymbolTable& symbols() const;
  [[nodiscard]] bool holds(const void* address) const;
};

struct Process {
  std::deque<LoadedObject> objects;  ///< In load order, the program first.
  uint64_t generation = 0;
  bool refuses_executable_stack = false;

  /// The object that satisfies a DT_NEEDED of `name` without any search.
  [[nodiscard]] const LoadedObject* bound_to(std::string_view name) const;
  [[nodiscard]] const LoadedObject* loaded_from(const Inode& inode) const;
  [[nodiscard]] std::vector<const LoadedObject*> hip_runtimes() const;
};

std::shared_ptr<Process> read_process();

/// Changes whenever an object is loaded or unloaded.
uint64_t process_generation();

/// A symbol in the global scope, which every library searches first; null if there is none.
void* global_symbol(const Symbol& reference);

/// Whether dlopen fails for a library that asks for an executable stack, in a program without one.
bool refuses_executable_stack(std::string_view glibc_version, std::string_view tunables);

std::string program_path();

/// The absolute path of the object that holds this code.
std::string own_path();

/// The directory of that path and, if the file is a link, that of its target.
std::vector<std::string> own_directories();

/// Where, beside those, the built-in kernels and the probe helper are installed.
std::vector<std::string> own_kernel_folders();

}  // namespace rocd::impl
