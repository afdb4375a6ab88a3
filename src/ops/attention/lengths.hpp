#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd::impl {

/// Checks the contents of cu_seqlens, seqlens_k and block_table, which the host must be able to
/// read. Throws ROCD_INVALID_ARGUMENT.
void check_lengths(const rocd_attention_problem& problem);

}  // namespace rocd::impl
