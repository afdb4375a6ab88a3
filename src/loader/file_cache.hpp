#pragma once

#include <map>
#include <memory>

#include "loader/loader.hpp"
#include "loader/search_path.hpp"

namespace rocd::impl {

/// Reads each file, under however many names, and each directory once. Thread-safe.
class FileCache {
 public:
  explicit FileCache(std::string home = "") : home_(std::move(home)) {}

  /// Where what is slow to find out is kept for other processes; empty for nowhere.
  [[nodiscard]] const std::string& home() const { return home_; }

  /// A file that has changed is read again.
  FoundFile inspect(const std::string& path);

  /// Sorted, as the directory was when first asked for.
  const std::vector<std::string>& names_in(const std::string& directory);

  /// One entry for each real file, and for each broken link, in the order of `locations`.
  std::vector<FoundFile> find(const std::vector<SearchLocation>& locations, const Wanted& wanted,
                              const Log& log);

 private:
  std::shared_ptr<const ElfFile> known(const std::string& path);

  std::string home_;
  std::map<std::string, std::shared_ptr<const ElfFile>> by_identity_;
  std::map<std::string, std::vector<std::string>> listings_;
};

}  // namespace rocd::impl
