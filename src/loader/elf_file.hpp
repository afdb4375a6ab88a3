#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/target_id.hpp"
#include "support/reason.hpp"

namespace rocd::impl {

struct ElfLayout;
class SymbolTable;

/// The GPU code inside a file.
struct GpuCode {
  /// False if some could not be listed (kpack, a damaged bundle): "unknown" is not "none".
  bool complete = true;
  std::vector<TargetId> targets;
};

/// A shared object or GPU code object, read without being loaded and without being read whole.
/// Thread-safe. It holds no descriptor: each part is read on first use, and if the file has changed
/// by then, that part is empty or incomplete.
class ElfFile {
 public:
  /// Throws Declined if it is unreadable, not ELF, truncated or 32-bit. What is slow to find out is
  /// kept under `home`, if one is given, for other processes.
  explicit ElfFile(const std::string& path, const std::string& home = "");
  ~ElfFile();

  /// Changes when the file is replaced or rewritten: device, inode, size and modification time.
  [[nodiscard]] const std::string& identity() const;

  [[nodiscard]] const std::string& soname() const;
  [[nodiscard]] const std::vector<std::string>& needed() const;

  [[nodiscard]] bool exports(std::string_view symbol) const;
  [[nodiscard]] std::vector<std::string> exports_containing(std::string_view part) const;

  /// The initial bytes of an exported constant; nothing if the file does not hold them.
  [[nodiscard]] std::optional<std::string> exported_bytes(std::string_view symbol,
                                                          uint64_t most = 1 << 20) const;

  /// Whether .rodata holds a C string that ends in `ending`. It reads that section each time.
  [[nodiscard]] bool has_string(std::string_view ending) const;

  /// The strings of the .comment section.
  [[nodiscard]] std::vector<std::string> comments() const;

  /// A code object's own target, or those in a library's plain and compressed fat binaries.
  [[nodiscard]] const GpuCode& gpu_code() const;

  /// For the loader's own use. `symbols` throws Declined if they cannot be read.
  [[nodiscard]] const ElfLayout& layout() const;
  [[nodiscard]] const SymbolTable& symbols() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rocd::impl
