#include "providers/aotriton/fixup_gradients.hpp"
#include "providers/aotriton/fixup_staging.hpp"

namespace fixups = rocd::impl::aotriton;

#define ROCD_KERNEL(name, Args) ROCD_FIXUP_KERNEL(aotriton_##name##_v4, fixups::name, fixups::Args)

ROCD_KERNEL(seed_dropout, SeedDropout)
ROCD_KERNEL(select_rows, SelectRows)
ROCD_KERNEL(finish_rows, FinishRows)
ROCD_KERNEL(copy_rows, CopyRows)
ROCD_KERNEL(ready_rows, Gradients)
ROCD_KERNEL(finish_queries, Gradients)
ROCD_KERNEL(finish_keys, Gradients)
ROCD_KERNEL(mask_to_bias, Staging)
ROCD_KERNEL(copy_seen_keys, Staging)
