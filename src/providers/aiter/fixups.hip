#include "providers/aiter/fixup_threads.hpp"

namespace fixups = rocd::impl::aiter;

#define ROCD_KERNEL(name) ROCD_FIXUP_KERNEL(aiter_##name##_v1, fixups::name, fixups::Buffers)

ROCD_KERNEL(finish_rows)
ROCD_KERNEL(ready_rows)
ROCD_KERNEL(gather_gradients)
ROCD_KERNEL(finish_queries)
ROCD_KERNEL(finish_keys)
