// The fix-up kernels built for the host, which the stand-in HIP runtime runs in their place.
#include <cstdint>
#include <cstring>
#include <string_view>

#include "providers/aotriton/fixup_gradients.hpp"
#include "providers/aotriton/fixup_staging.hpp"

namespace {

using namespace rocd::impl::aotriton;

using Launcher = int (*)(const uint32_t grid[3], const void* bytes, std::size_t size);

template <class Args, void (*Thread)(const Args&, long, long, long)>
int run(const uint32_t grid[3], const void* bytes, std::size_t size) {
  Args args;
  if (size != sizeof args) return 1;
  std::memcpy(&args, bytes, size);
  for (long z = 0; z < grid[2]; ++z) {
    for (long y = 0; y < grid[1]; ++y) {
      for (long x = 0; x < long{grid[0]} * kFixupThreads; ++x) Thread(args, x, y, z);
    }
  }
  return 0;
}

Launcher launchers[kFixupCount] = {
    run<SeedDropout, seed_dropout>, run<SelectRows, select_rows>, run<FinishRows, finish_rows>,
    run<CopyRows, copy_rows>,       run<Gradients, ready_rows>,   run<Gradients, finish_queries>,
    run<Gradients, finish_keys>,    run<Staging, mask_to_bias>,   run<Staging, copy_seen_keys>};

}  // namespace

#pragma GCC visibility push(default)

extern "C" void* host_kernel_find(const char* name) {
  for (int i = 0; i < kFixupCount; ++i) {
    if (std::string_view(name) == kFixupNames[i]) return &launchers[i];
  }
  return nullptr;
}

extern "C" int host_kernel_launch(void* kernel, const uint32_t grid[3], const uint32_t block[3],
                                  const void* arguments, std::size_t size) {
  return block[0] == kFixupThreads ? (*static_cast<Launcher*>(kernel))(grid, arguments, size) : 1;
}

#pragma GCC visibility pop
