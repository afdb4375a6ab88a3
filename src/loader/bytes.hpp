// Bounded reading of untrusted bytes, wherever they lie.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "support/error.hpp"

namespace rocd::impl {

/// Returns exactly `size` bytes, or throws Declined without having allocated them.
using ReadBytes = std::function<std::string(uint64_t position, uint64_t size)>;

template <class... Args>
[[noreturn]] void throw_declined(const char* code, fmt::format_string<const Args&...> message,
                                 const Args&... args) {
  throw Declined({code, format_erased(message, fmt::make_format_args(args...)), {}});
}

/// Whether [position, position + size) lies in [0, limit), without overflow.
constexpr bool lies_within(uint64_t position, uint64_t size, uint64_t limit) {
  return position <= limit && size <= limit - position;
}

inline void require_at_most(uint64_t count, uint64_t limit, const char* what) {
  if (count > limit)
    throw_declined("limit_exceeded", "it has {} {}; the limit is {}", count, what, limit);
}

template <class T>
T read_value(const ReadBytes& read, uint64_t position) {
  T value;
  std::memcpy(&value, read(position, sizeof(T)).data(), sizeof(T));
  return value;
}

template <class T>
std::vector<T> read_array(const ReadBytes& read, uint64_t position, uint32_t count) {
  if (count == 0) return {};
  const std::string bytes = read(position, uint64_t{count} * sizeof(T));
  std::vector<T> values(count);
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

}  // namespace rocd::impl
