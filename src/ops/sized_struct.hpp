// The rules for structs that lead with `struct_size`.
#pragma once

#include <algorithm>
#include <cstdint>

#include "support/error.hpp"

namespace rocd::impl {

/// Far above any real struct, so that an uninitialised size is not followed through memory.
inline constexpr uint32_t kMaxStructSize = 4096;

/// For a struct that the library fills in: a newer caller's extra fields are left alone.
template <class Struct>
Struct& check_output_struct(Struct* value, const char* name) {
  if (value == nullptr) fail(ROCD_INVALID_ARGUMENT, "{} is NULL", name);
  if (value->struct_size < sizeof(Struct) || value->struct_size > kMaxStructSize) {
    fail(ROCD_INVALID_ARGUMENT, "{}.struct_size is {}; set it to the struct's size, {}", name,
         value->struct_size, sizeof(Struct));
  }
  return *value;
}

/// A newer caller's struct is accepted if it leaves absent every field that we do not know.
template <class Struct>
Struct& check_struct(Struct* value, const char* name) {
  check_output_struct(value, name);
  const auto* bytes = reinterpret_cast<const unsigned char*>(value);
  for (uint32_t at = sizeof(Struct); at < value->struct_size; ++at) {
    if (bytes[at] == 0) continue;
    fail(ROCD_INVALID_ARGUMENT,
         "{} sets byte {} of {}, but this version of the library knows only the first {}", name, at,
         value->struct_size, sizeof(Struct));
  }
  return *value;
}

inline void check_bits(uint32_t value, uint32_t known, const char* name) {
  if ((value & ~known) == 0) return;
  fail(ROCD_INVALID_ARGUMENT, "{} is {:#x}, but this version of the library knows only {:#x}", name,
       value, known);
}

}  // namespace rocd::impl
