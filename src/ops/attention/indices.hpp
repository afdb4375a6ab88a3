// The lengths and page numbers of a call that comes from a file.
#pragma once

#include "ops/call_spec.hpp"

namespace rocd::impl {

/// Also derives the longest sequences.
void check_attention_indices(CallSpec& call);

/// Packed sequences share the rows equally, and cached ones are as long as they may be.
int64_t invent_attention_index(CallSpec& call, const TensorSpec& tensor, int64_t at);

}  // namespace rocd::impl
