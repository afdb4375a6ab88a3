// What is said on standard error while the work goes on.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::impl::provision {

class Console {
 public:
  void say(std::string_view message);
  void warn(const std::string& message);

  /// Draws a bar, on a terminal only. `total` is 0 if unknown.
  void progress(std::string_view label, uint64_t done, uint64_t total);
  void end_progress();

  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::vector<std::string> warnings_;
  std::chrono::steady_clock::time_point drawn_at_;
  bool bar_is_shown_ = false;
};

/// "12.3 MiB"
std::string size_text(uint64_t bytes);

}  // namespace rocd::impl::provision
