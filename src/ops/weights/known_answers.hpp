#pragma once

#include "ops/known_call.hpp"

namespace rocd::impl::known {

// As Operation::known_call and Operation::kernel_calls.
std::optional<KnownCall> weights_call(rocd_op op, rocd_type type, std::size_t index);
std::vector<KnownCall> weights_kernel_calls(rocd_op op, rocd_type type, TileSize tile, bool split);

}  // namespace rocd::impl::known
