#pragma once

#include "ops/attention/worked_attention.hpp"

namespace rocd::impl::known {

/// Every query must see a key.
KnownCall attention_of_shape(rocd_op op, rocd_type type, const AttentionShape& shape);

// As Operation::known_call and Operation::kernel_calls.
std::optional<KnownCall> attention_call(rocd_op op, rocd_type type, std::size_t index);
std::vector<KnownCall> attention_kernel_calls(rocd_op op, rocd_type type, TileSize tile,
                                              bool split);

}  // namespace rocd::impl::known
