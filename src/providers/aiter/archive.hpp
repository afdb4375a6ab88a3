// The archives in which AOTriton ships AITER's files. Both functions throw Declined.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace rocd::impl::aiter {

/// For an archive or a file, packed or not. The largest real one unpacks to under 6 MiB.
inline constexpr uint64_t kMostBytes = 64 << 20;

/// By name.
using Members = std::map<std::string, std::string_view, std::less<>>;

/// Of a ZIP file without compression. They are views of `zip`.
Members zip_members(std::string_view zip);

/// Of an AKS2 file. They are views of `unpacked`, which it fills.
Members aks2_members(std::string_view aks2, std::string& unpacked);

}  // namespace rocd::impl::aiter
