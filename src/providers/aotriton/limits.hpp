// The calls that a release cannot take, or takes and then gets wrong.
#pragma once

#include <string_view>

#include "providers/aotriton/call.hpp"
#include "support/reason.hpp"

namespace rocd::impl::aotriton {

/// Whether the sizes fit AOTriton's 32-bit arithmetic and launch grids. Check this before making a
/// AttentionCall, whose own arithmetic relies on it.
bool sizes_fit(const rocd_attention_problem& args, Why why);

/// AOTriton checks almost none of this itself.
bool computes_right(const AttentionCall& call, Version version, std::string_view processor,
                    Why why);

}  // namespace rocd::impl::aotriton
