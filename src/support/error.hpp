#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "support/reason.hpp"
#include "support/text.hpp"

namespace rocd::impl {

/// Ends a call. The C entry point turns it into the status and rocd_last_error().
class Error : public std::runtime_error {
 public:
  Error(rocd_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  [[nodiscard]] rocd_status status() const { return status_; }

 private:
  rocd_status status_;
};

/// A library cannot load or serve after all, and has touched no output. The next one is tried.
class Declined : public Error {
 public:
  explicit Declined(Reason reason)
      : Error(ROCD_UNSUPPORTED, reason.message), reason_(std::move(reason)) {}

  [[nodiscard]] const Reason& reason() const { return reason_; }

 private:
  Reason reason_;
};

/// The same, but outputs hold intermediate values. Inputs are intact, so the next one can serve.
class DeclinedLate : public Declined {
 public:
  using Declined::Declined;
};

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(rocd_status status,
                                                 fmt::format_string<const Args&...> message,
                                                 const Args&... args) {
  throw Error(status, format_erased(message, fmt::make_format_args(args...)));
}

/// For input that is wrong.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void reject(fmt::format_string<const Args&...> message,
                                                   const Args&... args) {
  fail(ROCD_INVALID_ARGUMENT, message, args...);
}

}  // namespace rocd::impl
