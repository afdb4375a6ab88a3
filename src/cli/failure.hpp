#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "support/text.hpp"

namespace rocd::cli {

using impl::join;
using impl::printable;
using impl::text;

enum class Exit { fine = 0, failed = 1, bad_input = 2 };

/// Ends a command with a message.
class Failure : public std::runtime_error {
 public:
  Failure(Exit exit, const std::string& message, const char* status = nullptr)
      : std::runtime_error(message), exit_(exit), status_(status) {}

  [[nodiscard]] Exit exit() const { return exit_; }

  /// The name of the library's status, or null if the failure is the command line's own.
  [[nodiscard]] const char* status() const { return status_; }

 private:
  Exit exit_;
  const char* status_;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<const Args&...> message, const Args&... args) {
  throw Failure(Exit::bad_input, impl::format_erased(message, fmt::make_format_args(args...)));
}

/// A name or value that came from outside, made fit for a message.
inline std::string quote(std::string_view value) {
  constexpr std::size_t kLongest = 200;
  return text("'{}{}'", printable(value.substr(0, kLongest)), value.size() > kLongest ? "..." : "");
}

}  // namespace rocd::cli
