#pragma once

#include "ops/known_call.hpp"

namespace rocd::impl::known {

// As Operation::known_call and Operation::kernel_calls.
std::optional<KnownCall> four_bit_call(rocd_op op, rocd_type type, std::size_t index);
std::vector<KnownCall> four_bit_kernel_calls(rocd_op op, rocd_type type, TileSize tile, bool split);

}  // namespace rocd::impl::known
