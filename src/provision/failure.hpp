#pragma once

#include <cerrno>
#include <string_view>

#include "platform/sysfs.hpp"
#include "support/error.hpp"

namespace rocd::impl::provision {

/// The request, or a file that it names, is wrong.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> message, const Args&... args) {
  fail<Args...>(ROCD_INVALID_ARGUMENT, message, args...);
}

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
