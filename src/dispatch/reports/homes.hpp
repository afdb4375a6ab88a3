#pragma once

#include <string>
#include <vector>

#include "loader/files.hpp"

namespace rocd::impl {

/// Takes home directories out of text that will be shared, however their paths are spelt.
class HomeFilter {
 public:
  HomeFilter();

  /// The user's own becomes "~", and another's under /home "~other".
  [[nodiscard]] std::string apply(std::string text) const;

 private:
  /// What stands for the folder; null if it is no home.
  [[nodiscard]] const char* mask_of(const std::string& folder) const;

  std::vector<std::string> own_;
};

}  // namespace rocd::impl
