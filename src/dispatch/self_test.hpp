// Each built-in GPU kernel gives known answers on this machine before its first use.
#pragma once

#include "dispatch/context.hpp"

namespace rocd::impl {

/// Null if the kernel passes. It is tested unless its verdict is known: in a child process or,
/// failing that, in this one. The entry must be loaded, and the device current.
const Reason* failure_of(Context& context, DeviceState& state, Entry& entry,
                         const TestedKernel& kernel);

/// What this process, or an earlier one, has found. Runs nothing.
std::optional<ProbeVerdict> known_verdict(Context& context, const DeviceState& state,
                                          const Entry& entry, const TestedKernel& kernel);

}  // namespace rocd::impl
