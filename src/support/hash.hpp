#pragma once

#include <cstdint>
#include <string_view>

namespace rocd::impl {

/// FNV-1a. Unlike std::hash it is the same in every build, so it may be stored.
constexpr uint64_t stable_hash(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace rocd::impl
