// x @ W^T for a few rows: codes go from memory through a register lookup straight into the sum.
#pragma once

#include "cpu/gemm/product.hpp"

namespace rocd::impl::cpu {

// Up to how many rows this beats decoding W into memory.
int64_t most_fused_rows(const Product& product, const Team& team);

// The rows of W are whole blocks, and `bytes` are its contiguous codes.
void multiply_fused(const Product& product, const uint8_t* bytes, Team& team);

}  // namespace rocd::impl::cpu
