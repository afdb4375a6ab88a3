#include "support/version.hpp"

#include <charconv>

#include "support/text.hpp"

namespace rocd::impl {

std::optional<Version> Version::parse(std::string_view value) {
  Version version;
  const char* at = value.data();
  const char* const end = at + value.size();
  for (int* field : {&version.major, &version.minor, &version.patch}) {
    const bool digit = at != end && *at >= '0' && *at <= '9';
    if (!digit && field == &version.major) return std::nullopt;
    if (!digit) break;
    const auto [next, error] = std::from_chars(at, end, *field);
    if (error != std::errc()) return std::nullopt;
    if (next == end || *next != '.') break;
    at = next + 1;
  }
  return version;
}

std::string Version::str() const { return text("{}.{}.{}", major, minor, patch); }

}  // namespace rocd::impl
