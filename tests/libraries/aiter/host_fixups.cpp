#include "libraries/host_fixups.hpp"

#include "providers/aiter/fixup_threads.hpp"

using namespace rocd::impl;
using namespace aiter;

extern "C" [[gnu::visibility("default")]] void* host_kernel_find(const char* name) {
  static HostLauncher launchers[] = {
      run_fixup<Backward, ready_rows>, run_fixup<Backward, gather_gradients>,
      run_fixup<Backward, finish_queries>, run_fixup<Backward, finish_keys>};
  return find_fixup(name, kFixupNames, launchers);
}
