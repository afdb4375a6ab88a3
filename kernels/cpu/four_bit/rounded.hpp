// 4-bit weights as bf16. A block's 16 possible values are rounded once, and then looked up.
#pragma once

#include "cpu/gemm/product.hpp"

namespace rocd::impl::cpu {

// A lookup has room for two blocks, and decodes 128 values.
inline constexpr int64_t kLeastRoundedBlock = 64;

// As multiply_fused, in pairs.
void multiply_rounded(const Product& product, const uint8_t* bytes, Team& team);

#if ROCD_HAS_PAIRS
// A bound on the least exponent of the weights that have these scales.
ROCD_INLINE int least_weight_exponent(const float* scales, int64_t count) {
  constexpr int kLeastCodeExponent = -8;
  LeastExponent<uint32_t> least;
  const int64_t whole = round_down(count, kLanes);
  for (int64_t i = 0; i < whole; i += kLanes) least.add(std::bit_cast<Words>(load(scales + i)));
  least.add(load_pairs(scales + whole, 2 * (count - whole)));
  return least.value() + kLeastCodeExponent;
}
#endif

}  // namespace rocd::impl::cpu
