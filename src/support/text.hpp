#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::impl {

std::string format_erased(fmt::string_view pattern, fmt::format_args arguments);

/// Formats numbers and strings with `{}`. fmt's implementation stays in one translation unit.
template <class... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_erased(pattern, fmt::make_format_args(args...));
}

std::string_view trim(std::string_view value);
std::string lower_case(std::string_view value);

/// Keeps empty pieces.
std::vector<std::string> split(std::string_view value, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator = ", ");

/// Escapes control characters and invalid UTF-8, so that text from a file cannot drive a terminal.
std::string printable(std::string_view value);

/// A name or value that came from outside, made fit for a message.
std::string quote(std::string_view value);

/// strerror, safe in any thread.
std::string error_text(int error);

/// Nothing if unset, or if the process is setuid and must not trust its environment.
std::optional<std::string> environment_variable(const char* name);

/// Copies into a fixed-size field of a C struct, truncating.
template <std::size_t N>
void copy_text(char (&field)[N], std::string_view value) {
  const std::size_t length = std::min(value.size(), N - 1);
  std::copy_n(value.begin(), length, field);
  field[length] = '\0';
}

/// Reads a fixed-size field that may lack its terminator.
template <std::size_t N>
std::string field_text(const char (&field)[N]) {
  return {field, std::find(field, field + N, '\0')};
}

}  // namespace rocd::impl
