// The lengths and page numbers of a call.
#pragma once

#include "ops/call_spec.hpp"

#include <rocm_dispatch/provider.h>

namespace rocd::impl {

/// Checks the contents of cu_seqlens, seqlens_k and block_table, which the host must be able to
/// read. Throws ROCD_INVALID_ARGUMENT.
void check_lengths(const rocd_attention_problem& problem);

/// Also derives the longest sequences.
void check_attention_indices(CallSpec& call);

/// Packed sequences share the rows equally, and cached ones are as long as they may be.
int64_t invent_attention_index(CallSpec& call, const TensorSpec& tensor, int64_t at);

}  // namespace rocd::impl
