#include "provision/console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace rocd::impl::provision {
namespace {

constexpr const char* kClearLine = "\r\033[K";
constexpr std::chrono::milliseconds kRedrawInterval(100);

std::vector<std::string> all_warnings;
std::chrono::steady_clock::time_point bar_drawn_at;
bool bar_is_shown = false;

std::string bar(uint64_t done, uint64_t total) {
  constexpr int kCells = 20;
  if (total == 0) return size_text(done);
  const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
  return text("[{:<{}}] {:3.0f}% of {}", std::string(static_cast<size_t>(share * kCells), '#'),
              kCells, 100 * share, size_text(total));
}

std::size_t terminal_width() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

}  // namespace

void say(std::string_view message) {
  end_progress();
  std::fprintf(stderr, "rocm-dispatch: %s\n", printable(message).c_str());
}

void warn(const std::string& message) {
  all_warnings.push_back(message);
  say("warning: " + message);
}

const std::vector<std::string>& warnings_so_far() { return all_warnings; }

void show_progress(std::string_view label, uint64_t done, uint64_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (done == 0 || (bar_is_shown && done != total && now - bar_drawn_at < kRedrawInterval)) return;
  if (isatty(STDERR_FILENO) == 0) return;
  // A line that wrapped could not be drawn over.
  const std::string line = text("{} {}", bar(done, total), label).substr(0, terminal_width() - 1);
  std::fprintf(stderr, "%s%s", kClearLine, printable(line).c_str());
  bar_drawn_at = now;
  bar_is_shown = true;
}

void end_progress() {
  if (bar_is_shown) std::fputs(kClearLine, stderr);
  bar_is_shown = false;
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return text("{} bytes", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; value >= 1024; ++prefix) value /= 1024;
  return text("{:.1f} {}iB", value, *prefix);
}

}  // namespace rocd::impl::provision
