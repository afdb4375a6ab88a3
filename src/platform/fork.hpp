#pragma once

#include <cstdint>

namespace rocd::impl {

/// Rises in each child forked after the first call. State that does not survive a fork (threads,
/// the HIP runtime) records it when made, and compares it when used.
uint64_t fork_generation();

}  // namespace rocd::impl
