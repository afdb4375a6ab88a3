#pragma once

#include "ops/call_spec.hpp"

namespace rocd::impl {

/// For a tensor without contents: random values of ordinary size, or indices that are in range. The
/// library must have accepted the call's shapes.
std::string invent_contents(CallSpec& call, const TensorSpec& tensor);

}  // namespace rocd::impl
