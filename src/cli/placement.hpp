#pragma once

#include <map>
#include <rocm_dispatch/rocm_dispatch.hpp>

#include "ops/call_spec.hpp"

namespace rocd::cli {

using Placement = std::map<const impl::TensorSpec*, Buffer>;

/// Gives each tensor that is not empty its memory on the device, and its contents or invented ones.
Placement place_tensors(const Context& context, rocd_device device, impl::CallSpec& call);

/// On the null stream.
void launch(const Context& context, rocd_op op, const void* args);

}  // namespace rocd::cli
