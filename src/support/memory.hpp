#pragma once

#include <cstdlib>

#include "support/error.hpp"

namespace rocd::impl {

inline constexpr uint64_t kMaxAllocation = uint64_t{1} << 60;

/// Aligned to ROCD_WORKSPACE_ALIGNMENT; freed with std::free. Throws ROCD_OUT_OF_MEMORY.
inline void* allocate_host(uint64_t bytes) {
  void* memory = nullptr;
  if (bytes > kMaxAllocation || posix_memalign(&memory, ROCD_WORKSPACE_ALIGNMENT, bytes) != 0) {
    fail(ROCD_OUT_OF_MEMORY, "cannot allocate {} bytes of host memory", bytes);
  }
  return memory;
}

}  // namespace rocd::impl
