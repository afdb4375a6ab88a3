// The host build of a kernel `count`, which stores its number of threads through its one argument.
#include <cstdint>
#include <cstring>

#pragma GCC visibility push(default)
extern "C" {

void* host_kernel_find(const char* name) {
  static int kernel;
  return std::strcmp(name, "count") == 0 ? &kernel : nullptr;
}

int host_kernel_launch(void* /*kernel*/, const uint32_t grid[3], const uint32_t block[3],
                       const void* arguments, std::size_t size) {
  if (size != sizeof(uint32_t*)) return 1;
  **static_cast<uint32_t* const*>(arguments) =
      grid[0] * grid[1] * grid[2] * block[0] * block[1] * block[2];
  return 0;
}
}
#pragma GCC visibility pop
