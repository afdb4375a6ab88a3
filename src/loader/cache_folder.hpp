// What the library remembers on disk: small files, shared by any number of processes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rocd::impl {

/// Adds a line with the checksum of `lines`, which must end in a newline.
std::string seal(const std::string& lines);

/// Nothing if the text is cut short or garbled.
std::optional<std::string> unseal(std::string_view content);

/// Changes when a file does, or anything below a folder. It is the same on every machine that
/// mounts the file system.
uint64_t fingerprint(const std::vector<std::string>& paths);

/// One file for each key, each replaced as a whole, so that writers need no lock.
class CacheFolder {
 public:
  /// With an empty `home`, nothing is kept. Past `limit` files, the older half is dropped.
  CacheFolder(const std::string& home, const std::string& name, std::size_t limit)
      : path_(home.empty() ? "" : home + "/" + name), limit_(limit) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string path_of(uint64_t key) const;
  [[nodiscard]] std::vector<uint64_t> keys() const;

  /// Empty if there is none.
  [[nodiscard]] std::string read(uint64_t key) const;

  /// Returns why it could not.
  [[nodiscard]] std::optional<std::string> write(uint64_t key, std::string_view content) const;

 private:
  void prune() const;

  std::string path_;
  std::size_t limit_;
};

}  // namespace rocd::impl
