// The objects loaded in this process, described from memory: their files may be gone or replaced.
#pragma once

#include <deque>
#include <memory>

#include "loader/files.hpp"
#include "loader/locks.hpp"
#include "loader/symbol_table.hpp"

namespace rocd::impl {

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

  /// Whether the program asked for one, or a library that is loaded was granted one.
  [[nodiscard]] bool has_executable_stack() const;
};

std::shared_ptr<Process> read_process();

/// Changes whenever an object is loaded or unloaded.
uint64_t process_generation();

/// A handle that keeps the object loaded. Throws Declined if it has been unloaded meanwhile.
void* open_loaded(const LoadedObject& object);

/// A symbol in the global scope, which every library searches first; null if there is none.
void* global_symbol(const Symbol& reference);

/// Whether dlopen fails for a library that asks for an executable stack, in a process without one.
bool refuses_executable_stack(std::string_view glibc_version, std::string_view tunables);

}  // namespace rocd::impl
