#include "providers/aotriton/fixup_gradients.hpp"
#include "providers/aotriton/fixup_staging.hpp"

namespace fixups = rocd::impl::aotriton;

ROCD_PER_THREAD long thread_in_grid() {
  return long{__builtin_amdgcn_workgroup_id_x()} * fixups::kFixupThreads +
         __builtin_amdgcn_workitem_id_x();
}

#define ROCD_FIXUP_KERNEL(name, Args)                                               \
  extern "C" __attribute__((global)) void aotriton_##name##_v4(fixups::Args args) { \
    fixups::name(args, thread_in_grid(), __builtin_amdgcn_workgroup_id_y(),         \
                 __builtin_amdgcn_workgroup_id_z());                                \
  }

ROCD_FIXUP_KERNEL(seed_dropout, SeedDropout)
ROCD_FIXUP_KERNEL(select_rows, SelectRows)
ROCD_FIXUP_KERNEL(finish_rows, FinishRows)
ROCD_FIXUP_KERNEL(copy_rows, CopyRows)
ROCD_FIXUP_KERNEL(ready_rows, Gradients)
ROCD_FIXUP_KERNEL(finish_queries, Gradients)
ROCD_FIXUP_KERNEL(finish_keys, Gradients)
ROCD_FIXUP_KERNEL(mask_to_bias, Staging)
ROCD_FIXUP_KERNEL(copy_seen_keys, Staging)
