// Runs a provider's fix-up kernels on the host, for the stand-in HIP runtime.
#pragma once

#include <cstdint>
#include <cstring>

#include "providers/attention_common/fixup_grid.hpp"

namespace rocd::impl {

using HostLauncher = int (*)(const uint32_t grid[3], const uint32_t block[3], const void* bytes,
                             std::size_t size);

template <class Args, void (*Thread)(const Args&, long, long, long)>
int run_fixup(const uint32_t grid[3], const uint32_t block[3], const void* bytes,
              std::size_t size) {
  Args args;
  if (size != sizeof args || block[0] != kFixupThreads) return 1;
  std::memcpy(&args, bytes, size);
  for (long z = 0; z < grid[2]; ++z) {
    for (long y = 0; y < grid[1]; ++y) {
      for (long x = 0; x < long{grid[0]} * kFixupThreads; ++x) Thread(args, x, y, z);
    }
  }
  return 0;
}

/// By the place of each name in the provider's list.
template <std::size_t N>
void* find_fixup(const char* name, const char* const (&names)[N], HostLauncher (&launchers)[N]) {
  for (std::size_t i = 0; i < N; ++i) {
    if (std::strcmp(name, names[i]) == 0) return &launchers[i];
  }
  return nullptr;
}

}  // namespace rocd::impl

// NOLINTNEXTLINE(misc-definitions-in-headers): each module includes this once.
extern "C" [[gnu::visibility("default")]] int host_kernel_launch(void* kernel,
                                                                 const uint32_t grid[3],
                                                                 const uint32_t block[3],
                                                                 const void* arguments,
                                                                 std::size_t size) {
  return (*static_cast<rocd::impl::HostLauncher*>(kernel))(grid, block, arguments, size);
}
