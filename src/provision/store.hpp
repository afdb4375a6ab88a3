// The folder of installed packages. Reading it takes no lock and writes nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "provision/disk.hpp"
#include "provision/package.hpp"

namespace rocd::impl::provision {

struct Entry {
  std::string name;
  std::string path;
  std::optional<Manifest> manifest;
  std::string problem;  ///< Why there is no manifest.
};

enum class Scrutiny { kSizes, kContents };

/// How an entry differs from its manifest; empty if it is intact. By sizes, added files are fine.
std::vector<std::string> find_damage(const Entry& entry, Scrutiny scrutiny);

class Store {
 public:
  /// Throws if the store has another format.
  explicit Store(const std::string& home);

  [[nodiscard]] std::string path() const { return home_ + "/store"; }
  [[nodiscard]] std::string downloads() const { return home_ + "/unfinished-downloads"; }
  [[nodiscard]] std::string set_aside() const { return home_ + "/set-aside"; }

  /// Sorted by name.
  [[nodiscard]] std::vector<Entry> entries() const;

 private:
  std::string home_;
};

/// The right to change a store, which one process has at a time. An entry is put together out of
/// the loader's sight, and is never seen in part.
class StoreWriter {
 public:
  /// Waits for any other writer, and clears away what a killed one left.
  explicit StoreWriter(const Store& store);
  ~StoreWriter();

  /// A new empty folder, which goes with this object unless it is published.
  std::string stage();

  /// Before `staged` replaces the entry of its manifest's name, saves what a user may have put
  /// there. With `keep_added`, added files go into the new entry. All else is copied to
  /// `set_aside`.
  void rescue_files(const std::string& staged, const Manifest& manifest, bool keep_added) const;

  /// Makes entries of folders from `stage`, given as (folder, entry name), in place of any of those
  /// names, and removes the `unwanted` entries. Readers see the new names come and the unwanted go
  /// in one step, and a failure changes nothing.
  void publish(const std::vector<std::pair<std::string, std::string>>& folders,
               const std::vector<std::string>& unwanted);

  /// Writes no file, so that it can free a full disk.
  void remove(const std::string& name);

 private:
  std::string unused_name();
  std::string stage_lines(const std::vector<std::string>& lines);
  [[nodiscard]] std::string path_of(std::string_view name) const;

  const Store& store_;
  File lock_;
  std::string staging_;
  int names_used_ = 0;
};

}  // namespace rocd::impl::provision
