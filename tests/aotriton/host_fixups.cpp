// The fix-up kernels built for the host, which the stand-in HIP runtime runs in their place.
#include <cstdint>
#include <cstring>
#include <string_view>

#include "providers/aotriton/fixup_threads.hpp"

namespace {

using namespace rocd::impl::aotriton;

char select_rows_handle, finish_rows_handle;

template <class Args, class Thread>
int run(const uint32_t grid[3], const uint32_t block[3], const void* bytes, std::size_t size,
        Thread thread) {
  Args args;
  if (size != sizeof args || block[0] != kFixupThreads) return 1;
  std::memcpy(&args, bytes, size);
  for (long z = 0; z < grid[2]; ++z) {
    for (long y = 0; y < grid[1]; ++y) {
      for (long x = 0; x < long{grid[0]} * kFixupThreads; ++x) thread(args, x, y, z);
    }
  }
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" void* host_kernel_find(const char* name) {
  if (std::string_view(name) == kSelectRowsName) return &select_rows_handle;
  return std::string_view(name) == kFinishRowsName ? &finish_rows_handle : nullptr;
}

extern "C" int host_kernel_launch(void* kernel, const uint32_t grid[3], const uint32_t block[3],
                                  const void* arguments, std::size_t size) {
  if (kernel == &finish_rows_handle)
    return run<FinishRows>(grid, block, arguments, size, finish_rows);
  return run<SelectRows>(grid, block, arguments, size,
                         [](const SelectRows& args, long x, long, long) { select_rows(args, x); });
}

#pragma GCC visibility pop
