// What is said on standard error while the work goes on, and the failures that end it.
#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace rocd::impl::provision {

void say(std::string_view message);
void warn(const std::string& message);
const std::vector<std::string>& warnings_so_far();

/// Draws a bar, on a terminal only. `total` is 0 if unknown.
void show_progress(std::string_view label, uint64_t done, uint64_t total);
void end_progress();

/// "12.3 MiB"
std::string size_text(uint64_t bytes);

/// The request is fine, but cannot be carried out.
template <class... Args>
[[noreturn]] void give_up(fmt::format_string<const Args&...> message, const Args&... args) {
  fail<Args...>(ROCD_RUNTIME_ERROR, message, args...);
}

/// Returns the result of a system call, unless it is negative.
template <class Result>
Result checked(Result result, const char* verb, std::string_view path) {
  if (result < 0) give_up("cannot {} {}: {}", verb, path, error_text(errno));
  return result;
}

}  // namespace rocd::impl::provision
