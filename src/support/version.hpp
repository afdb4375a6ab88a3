#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace rocd::impl {

/// Compared field by field: packing 7.14 into one number would confuse it with 8.4.
struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  /// Reads one to three leading dotted numbers, and ignores what follows ("0.11.2b").
  static std::optional<Version> parse(std::string_view value);

  [[nodiscard]] std::string str() const;
  auto operator<=>(const Version&) const = default;
};

inline constexpr Version kLibraryVersion{ROCD_VERSION_MAJOR, ROCD_VERSION_MINOR,
                                         ROCD_VERSION_PATCH};

}  // namespace rocd::impl
