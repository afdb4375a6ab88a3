// AITER promises nothing about its kernels' arguments, so only files that were checked are used.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace rocd::impl::aiter {

inline constexpr const char* kNewestRelease = "0.1.20";

struct KnownFile {
  uint32_t crc;           ///< CRC-32. It tells releases apart, and is no defence against forgery.
  std::string_view path;  ///< Below `hsa`.
};

/// As they are in kNewestRelease. Where an earlier release's file differs, it has a fault that AMD
/// has since fixed.
std::span<const KnownFile> known_files();

}  // namespace rocd::impl::aiter
