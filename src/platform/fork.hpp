#pragma once

#include <cstdint>
#include <string>

namespace rocd::impl {

/// Rises in each child forked after the first call. State that does not survive a fork (threads,
/// the HIP runtime) records it when made, and compares it when used.
uint64_t fork_generation();

/// Whether this process was forked from one in which the GPU runtime was running, whoever started
/// it. This also sees a fork that came before this library was first called.
bool inherited_gpu_runtime(const std::string& sysroot);

}  // namespace rocd::impl
