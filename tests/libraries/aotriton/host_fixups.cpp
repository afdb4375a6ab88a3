#include "libraries/host_fixups.hpp"

#include "providers/aotriton/fixup_gradients.hpp"
#include "providers/aotriton/fixup_staging.hpp"

using namespace rocd::impl;
using namespace aotriton;

extern "C" [[gnu::visibility("default")]] void* host_kernel_find(const char* name) {
  static HostLauncher launchers[] = {
      run_fixup<SeedDropout, seed_dropout>, run_fixup<SelectRows, select_rows>,
      run_fixup<FinishRows, finish_rows>,   run_fixup<CopyRows, copy_rows>,
      run_fixup<Gradients, ready_rows>,     run_fixup<Gradients, finish_queries>,
      run_fixup<Gradients, finish_keys>,    run_fixup<Staging, mask_to_bias>,
      run_fixup<Staging, copy_seen_keys>};
  return find_fixup(name, kFixupNames, launchers);
}
