#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <cstdint>

namespace rocd::impl {

/// A rocd_parallel_for_fn over the process's own pool; `user` is ignored. The caller takes part,
/// and the pool grows to `count` - 1 workers (1023 at most), so `count` is a number of threads.
/// Any thread may call it, also from within a task or after a fork. Tasks must not throw.
void pool_parallel_for(void* user, int32_t count, rocd_task_fn task, void* argument);

}  // namespace rocd::impl
