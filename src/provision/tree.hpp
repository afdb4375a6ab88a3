// Writes an archive's members into a folder, and nowhere else.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "provision/disk.hpp"
#include "provision/package.hpp"

namespace rocd::impl::provision {

/// For one package.
struct Limits {
  uint64_t bytes = uint64_t{64} << 30;
  uint64_t files = 1'000'000;
};

/// Without "." and empty parts. Throws for an absolute path, one with "..", or one that is not
/// text.
std::string member_path(std::string_view name);

/// Nothing is ever written through a link, and every link leads to a place inside the folder.
/// Paths come from `member_path`. A later file replaces an earlier one.
class Tree {
 public:
  /// Returns the next piece of a file, or nothing at its end.
  using Source = std::function<std::string_view()>;

  Tree(const std::string& root, Limits limits);

  void add_file(const std::string& path, bool executable, const Source& source);
  void add_hard_link(const std::string& path, const std::string& original);

  /// With `rooted`, an absolute target means that place in this folder, as in a system package.
  void add_symbolic_link(const std::string& path, std::string_view target, bool rooted);

  [[nodiscard]] const std::map<std::string, FileRecord>& files() const { return files_; }
  [[nodiscard]] uint64_t members_added() const { return members_; }

 private:
  /// Creates and opens the folder that is to hold `path`, and frees that name in it.
  File make_room(const std::string& path);
  void count_bytes(uint64_t bytes);
  void count_member();

  File root_;
  Limits limits_;
  uint64_t bytes_ = 0;
  uint64_t members_ = 0;
  std::map<std::string, FileRecord> files_;
};

}  // namespace rocd::impl::provision
