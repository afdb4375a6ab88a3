#include "ops/sized_struct.hpp"

#include "support/error.hpp"

namespace rocd::impl {

bool StructSizes::accepts(uint32_t size) const {
  // Far above any real struct, so that an uninitialised size is not followed through memory.
  constexpr uint32_t kLargest = 4096;
  // No older struct has an odd size, which could cut a pointer in two.
  return size >= own ? size <= kLargest : size >= first && size % alignment == 0;
}

void StructSizes::check(const uint32_t* struct_size, const char* name) const {
  if (struct_size == nullptr) reject("{} is NULL", name);
  if (accepts(*struct_size)) return;
  reject("{}.struct_size is {}; set it to the struct's size, {}", name, *struct_size, own);
}

void StructSizes::check_input(const uint32_t* struct_size, const char* name) const {
  check(struct_size, name);
  const auto* bytes = reinterpret_cast<const unsigned char*>(struct_size);
  for (uint32_t at = own; at < *struct_size; ++at) {
    if (bytes[at] == 0) continue;
    reject("{} sets byte {} of {}, but this version of the library knows only the first {}", name,
           at, *struct_size, own);
  }
}

void refuse_bits(uint32_t value, uint32_t known, const char* name) {
  reject("{} is {:#x}, but this version of the library knows only {:#x}", name, value, known);
}

}  // namespace rocd::impl
