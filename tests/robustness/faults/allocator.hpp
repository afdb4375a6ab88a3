// Replaces malloc, its relatives and operator new, so that a chosen allocation fails.
#pragma once

#include <cstdint>

namespace rocd::test {

/// Asked before each allocation of the thread that set it. True makes that one fail. It may itself
/// allocate, and is not asked about that.
using AllocationFilter = bool (*)();

/// Returns the previous one.
AllocationFilter set_allocation_filter(AllocationFilter filter);

/// From within a filter: whether librocm_dispatch wants the memory, itself or through the C
/// library, zlib and so on. What a stand-in allocates is not under test.
bool allocation_is_the_librarys();

/// Blocks allocated and not yet freed.
int64_t live_blocks();

}  // namespace rocd::test
