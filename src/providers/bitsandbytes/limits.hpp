#pragma once

#include "ops/problem.hpp"
#include "providers/bitsandbytes/release.hpp"
#include "support/reason.hpp"

namespace rocd::impl::bitsandbytes {

/// Whether this release computes the problem right on a GPU of this wave size. It checks nothing
/// itself: what it cannot do it skips silently, gets wrong, or exits on.
bool within_limits(const Problem& problem, const Version& version, int wave_size, Why why);

}  // namespace rocd::impl::bitsandbytes
