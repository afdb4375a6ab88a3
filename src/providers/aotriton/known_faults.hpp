// The calls that a release takes, and then gets wrong.
#pragma once

#include <string_view>

#include "providers/aotriton/call.hpp"
#include "support/reason.hpp"

namespace rocd::impl::aotriton {

bool avoids_faults(const AttentionCall& call, Version version, std::string_view processor, Why why);

}  // namespace rocd::impl::aotriton
