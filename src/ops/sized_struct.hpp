// The rules for structs that lead with `struct_size`.
#pragma once

#include <algorithm>
#include <cstdint>

#include "support/error.hpp"

namespace rocd::impl {

/// Far above any real struct, so that an uninitialised size is not followed through memory.
inline constexpr uint32_t kMaxStructSize = 4096;

inline void check_struct_size(const uint32_t* struct_size, std::size_t known, const char* name) {
  if (struct_size == nullptr) fail(ROCD_INVALID_ARGUMENT, "{} is NULL", name);
  if (*struct_size < known || *struct_size > kMaxStructSize) {
    fail(ROCD_INVALID_ARGUMENT, "{}.struct_size is {}; set it to the struct's size, {}", name,
         *struct_size, known);
  }
}

/// A newer caller's struct is accepted if it leaves absent every field that we do not know.
[[gnu::noinline]] inline void check_other_size(const uint32_t* struct_size, std::size_t known,
                                               const char* name) {
  check_struct_size(struct_size, known, name);
  const auto* bytes = reinterpret_cast<const unsigned char*>(struct_size);
  for (std::size_t at = known; at < *struct_size; ++at) {
    if (bytes[at] == 0) continue;
    fail(ROCD_INVALID_ARGUMENT,
         "{} sets byte {} of {}, but this version of the library knows only the first {}", name, at,
         *struct_size, known);
  }
}

/// For a struct that the library fills in: a newer caller's extra fields are left alone.
template <class Struct>
Struct& check_output_struct(Struct* value, const char* name) {
  check_struct_size(reinterpret_cast<const uint32_t*>(value), sizeof(Struct), name);
  return *value;
}

template <class Struct>
Struct& check_struct(Struct* value, const char* name) {
  if (value == nullptr || value->struct_size != sizeof(Struct)) [[unlikely]] {
    check_other_size(reinterpret_cast<const uint32_t*>(value), sizeof(Struct), name);
  }
  return *value;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_bits(uint32_t value, uint32_t known,
                                                               const char* name) {
  fail(ROCD_INVALID_ARGUMENT, "{} is {:#x}, but this version of the library knows only {:#x}", name,
       value, known);
}

inline void check_bits(uint32_t value, uint32_t known, const char* name) {
  if ((value & ~known) != 0) refuse_bits(value, known, name);
}

}  // namespace rocd::impl
