#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "support/error.hpp"
#include "support/json.hpp"

namespace rocd::cli {

using impl::join;
using impl::Json;
using impl::JsonView;
using impl::parse_json;
using impl::printable;
using impl::quote;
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

/// For text that the user gave.
inline Json parse_input(std::string_view source, std::string_view what) {
  try {
    return impl::parse_json(source, what);
  } catch (const impl::Error& error) {
    reject("{}", error.what());
  }
}

}  // namespace rocd::cli
