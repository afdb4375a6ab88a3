#pragma once

#include "dispatch/context.hpp"

namespace rocd::impl {

/// Holds no library code, no serial numbers and no variables but those quoted in findings. The
/// home directory is written as "~".
std::string write_snapshot(Context& context, const std::vector<Reason>& faults);

}  // namespace rocd::impl
