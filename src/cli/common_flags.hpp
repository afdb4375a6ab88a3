// What the common flags mean to the library.
#pragma once

#include <rocm_dispatch/rocm_dispatch.hpp>

#include "cli/commands.hpp"
#include "ops/problem.hpp"

namespace rocd::cli {

using impl::device_name;

/// A context in which --provider takes the place of ROCM_DISPATCH_PROVIDER, and --replay that of
/// ROCM_DISPATCH_SYSROOT. A quiet one logs only if ROCM_DISPATCH_LOG asks.
Context open_context(const Options& options, bool quiet = false);
rocd_context_options context_options(const Options& options);

/// What --provider names; null if it is absent, or a list of rules as in ROCM_DISPATCH_PROVIDER.
const char* single_provider(const Options& options);

/// For commands that run nothing, since the library refuses an unknown name only in a call.
/// `machine` is from rocd_describe.
void require_known_provider(JsonView machine, const Options& options);

/// The device that --device names, which must exist; else the recommended one.
rocd_device_info select_device(const Context& context, const Options& options);

}  // namespace rocd::cli
