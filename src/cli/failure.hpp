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
using impl::reject;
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

/// For what this program's own code has thrown.
inline Failure failure_of(const impl::Error& error) {
  return {error.status() == ROCD_INVALID_ARGUMENT ? Exit::bad_input : Exit::failed, error.what()};
}

}  // namespace rocd::cli
