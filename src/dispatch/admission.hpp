// What a candidate goes through before it first serves: the probe, loading, known answers. Each
// built-in GPU kernel gives its own before its first use.
#pragma once

#include "dispatch/context.hpp"

namespace rocd::impl {

/// Tests and loads a candidate before it first serves `op`. The device must be current. Throws
/// Declined.
Kernels& admit(Context& context, DeviceState& state, Entry& entry, rocd_op op);

/// For the request's operation, and for a backward call that it would commit the candidate to.
Kernels& admit_for(Context& context, DeviceState& state, Entry& entry, const Request& request);

/// Null if the kernel passes. It is tested unless its verdict is known: in a child process or,
/// failing that, in this one. The entry must be loaded, and the device current.
const Reason* failure_of(Context& context, DeviceState& state, Entry& entry,
                         const TestedKernel& kernel);

/// What this process, or an earlier one, has found. Runs nothing.
std::optional<ProbeVerdict> known_verdict(Context& context, const DeviceState& state,
                                          const Entry& entry, const TestedKernel& kernel);

}  // namespace rocd::impl
