// Runs GPU kernels on the host, one workgroup at a time, with a fiber for each thread.
#pragma once

#include <cstddef>

#include "gpu/core/types.hpp"

namespace rocd::impl::gpu::host {

struct Kernel {
  const char* name;
  void (*run)(const void* arguments, void* shared);
  std::size_t argument_bytes, shared_bytes;
  int threads, wave;
};

/// Makes it known to host_kernel_find.
bool add_kernel(const Kernel& kernel);

struct Position {
  uint32_t thread;
  Index3 block;
};

extern Position position;

/// Waits for the workgroup. The launch fails unless all its threads wait on the same `line`.
void wait_for_workgroup(int line);

/// Waits for the wave, which then calls `combine` once with every lane's `data`. The launch fails
/// unless all its lanes bring the same `combine`.
void wait_for_wave(void (*combine)(void* const* lanes), void* data);

}  // namespace rocd::impl::gpu::host

// What the stand-in HIP runtime calls.
extern "C" {
[[gnu::visibility("default")]] void* host_kernel_find(const char* name);
[[gnu::visibility("default")]] int host_kernel_launch(void* kernel, const uint32_t grid[3],
                                                      const uint32_t block[3],
                                                      const void* arguments, std::size_t size);
}
