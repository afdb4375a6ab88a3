#pragma once

#include <optional>
#include <string>
#include <utility>

#include "support/text.hpp"

namespace rocd::impl {

/// Why something was rejected, or is worth knowing.
struct Reason {
  std::string code;     ///< Stable snake_case, listed in docs/reasons.md.
  std::string message;  ///< Names both values: what was found and what was needed.
  std::string fix;      ///< What would change the verdict; may be empty.
};

/// The message, then the fix if there is one.
inline std::string sentence(const Reason& reason) {
  return reason.fix.empty() ? reason.message : reason.message + ". " + reason.fix;
}

/// Where a check reports its refusal. A warm call does not ask why, and then nothing is formatted.
class Why {
 public:
  Why() = default;
  explicit Why(Reason& reason) : reason_(&reason) {}

  [[nodiscard]] bool asked() const { return reason_ != nullptr; }

  /// Always false, for `return why.decline(...)`.
  template <class... Args>
  bool decline(const char* code, fmt::format_string<const Args&...> message,
               const Args&... args) const {
    if (asked()) *reason_ = {code, format_erased(message, fmt::make_format_args(args...)), {}};
    return false;
  }

  bool decline(const Reason& reason) const {
    if (asked()) *reason_ = reason;
    return false;
  }

  /// Adds the fix to the refusal just made. Always false.
  template <class... Args>
  bool fix(fmt::format_string<const Args&...> advice, const Args&... args) const {
    if (asked()) reason_->fix = format_erased(advice, fmt::make_format_args(args...));
    return false;
  }

 private:
  Reason* reason_ = nullptr;
};

}  // namespace rocd::impl
