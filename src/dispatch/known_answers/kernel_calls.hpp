#pragma once

#include "dispatch/known_answers/calls.hpp"
#include "providers/self_tested.hpp"

namespace rocd::impl {

/// Calls that are sized by the kernel's tile, and take it along each of its paths. It may have to
/// decline some.
std::vector<KnownCall> known_calls_for(const TestedKernel& kernel);

}  // namespace rocd::impl
