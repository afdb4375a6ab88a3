#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "loader/files.hpp"

namespace rocd::impl {

/// While one exists, this thread's `file_status` and `real_path` ask the kernel about each path
/// once. Judging libraries meets the same few files hundreds of times within milliseconds.
class SteadyFiles {
 public:
  SteadyFiles();
  ~SteadyFiles();
  SteadyFiles(const SteadyFiles&) = delete;
  SteadyFiles& operator=(const SteadyFiles&) = delete;

  // Only those of the outermost one are used.
  std::unordered_map<std::string, std::optional<FileStatus>> statuses;
  std::unordered_map<std::string, std::string> real_paths;
};

}  // namespace rocd::impl
