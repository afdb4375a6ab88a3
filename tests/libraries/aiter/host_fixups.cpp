#include "libraries/host_fixups.hpp"

#include "providers/aiter/fixup_threads.hpp"

using namespace rocd::impl;
using namespace aiter;

extern "C" [[gnu::visibility("default")]] void* host_kernel_find(const char* name) {
  static HostLauncher launchers[] = {
      run_fixup<Buffers, finish_rows>, run_fixup<Buffers, ready_rows>,
      run_fixup<Buffers, gather_gradients>, run_fixup<Buffers, finish_queries>,
      run_fixup<Buffers, finish_keys>};
  return find_fixup(name, kFixupNames, launchers);
}
