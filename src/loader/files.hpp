// Paths, directories and files, read so that nothing on disk can hang or kill the reader.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/descriptor.hpp"

namespace rocd::impl {

/// What makes two names one file, to us as to the dynamic linker.
struct Inode {
  uint64_t device = 0;
  uint64_t number = 0;

  auto operator<=>(const Inode&) const = default;
};

struct FileStatus {
  Inode inode;
  uint64_t size = 0;
  int64_t modified_seconds = 0;
  int64_t modified_nanoseconds = 0;
  bool is_directory = false;

  [[nodiscard]] std::string identity() const;
  bool operator==(const FileStatus&) const = default;
};

/// Follows links.
std::optional<FileStatus> file_status(const std::string& path);
bool is_directory(const std::string& path);
bool same_file(const std::string& a, const std::string& b);

std::string parent_of(std::string_view path);
std::string file_name_of(std::string_view path);

/// Without links; `path` itself if it leads nowhere.
std::string real_path(const std::string& path);

/// Sorted, without hidden entries; empty if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

/// The paths under `root` that match `pattern`, whose parts may hold wildcards, newest version
/// first. `root` is taken literally.
std::vector<std::string> matching_paths(const std::string& root, std::string_view pattern);

/// Those of each pattern in turn.
std::vector<std::string> matching_paths(const std::string& root,
                                        std::span<const char* const> patterns);

/// A regular file, read with pread: a mapping would raise SIGBUS if the file shrank.
class OpenFile {
 public:
  /// Throws Declined, naming a dangling link, a link loop or a FIFO as such.
  explicit OpenFile(const std::string& path);

  [[nodiscard]] const FileStatus& status() const { return status_; }

  /// Throws Declined unless the file holds the whole range.
  [[nodiscard]] std::string read(uint64_t offset, uint64_t size) const;

 private:
  Descriptor file_;
  FileStatus status_;
};

}  // namespace rocd::impl
