// An object's dynamic symbols and their versions, looked up through its own hash table.
#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "loader/dynamic_section.hpp"

namespace rocd::impl {

/// A name with its GNU hash, so that searching many tables hashes it once.
struct SymbolName {
  SymbolName(std::string_view name);  // NOLINT(google-explicit-constructor): a plain name will do.

  std::string_view text;
  uint32_t hash = 5381;
};

/// Its views are into the table.
struct Symbol {
  std::string_view name;
  std::string_view version;  ///< Empty if it has none.
  unsigned binding = STB_LOCAL;
  bool is_import = false;
  bool is_export = false;
  uint64_t address = 0;
  uint64_t size = 0;
};

struct VersionNeed {
  std::string library;  ///< As in DT_NEEDED.
  std::string version;
};

class SymbolTable {
 public:
  /// Copies the tables out of `image`. Throws Declined.
  SymbolTable(const DynamicSection& dynamic, const ReadBytes& image);

  [[nodiscard]] uint32_t size() const { return symbols_.size(); }
  [[nodiscard]] Symbol at(uint32_t index) const;

  /// The export that a reference to `name`, at `version` if there is one, would bind to.
  [[nodiscard]] std::optional<Symbol> find(const SymbolName& name,
                                           std::string_view version = {}) const;

  /// Those without which the dynamic linker refuses to load the object.
  [[nodiscard]] const std::vector<VersionNeed>& versions_needed() const { return needs_; }

  /// Whether the dynamic linker lets it supply a library's need of `version`.
  [[nodiscard]] bool provides_version(std::string_view version) const;

 private:
  uint32_t read_gnu_hash(uint64_t address, const ReadBytes& image);
  uint32_t read_sysv_hash(uint64_t address, const ReadBytes& image);
  void read_versions_defined(uint64_t address, const ReadBytes& image);
  void read_versions_needed(uint64_t address, const ReadBytes& image);
  [[nodiscard]] std::string_view string_at(uint64_t offset) const;
  [[nodiscard]] bool binds(uint32_t index, std::string_view name, std::string_view version) const;

  std::string strings_;
  std::vector<Elf64_Sym> symbols_;
  std::vector<Elf64_Half> symbol_versions_;
  std::map<Elf64_Half, uint32_t> version_names_;  ///< By index; offsets into `strings_`.
  std::vector<uint32_t> defined_versions_;
  std::vector<VersionNeed> needs_;

  bool gnu_hashed_ = false;
  uint32_t first_hashed_ = 0;
  std::vector<uint32_t> buckets_;
  std::vector<uint32_t> chains_;
};

/// False only if the object surely does not export `name`. Reads a few bytes, not the tables.
bool may_export(const DynamicSection& dynamic, const ReadBytes& image, const SymbolName& name);

}  // namespace rocd::impl
