// Reading bitsandbytes' 4-bit format.
#pragma once

#include "common/codebooks.hpp"
#include "gpu/core/wave.hpp"

namespace rocd::impl::gpu {

inline constexpr int kCodesPerWord = 8;

/// Where code `index` of a little-endian word starts: the even code is the high nibble.
constexpr int code_shift(int index) { return (index ^ 1) * 4; }

/// The 16 values, one in each lane and repeated along the wave. A look-up is then a single
/// exchange between lanes, which needs no LDS, no mask, and every lane active.
class CodebookInLanes {
 public:
  ROCD_INLINE explicit CodebookInLanes(rocd_format_4bit format)
      : own_(codebook_of(format).values[lane_index() % 16]) {}

  [[nodiscard]] ROCD_INLINE float value(uint32_t word, int index) const {
    const int shift = code_shift(index);
    const uint32_t address = shift == 0 ? word << 2 : word >> (shift - 2);
    return bit_cast<float>(read_lane(address, bit_cast<uint32_t>(own_)));
  }

  /// Of one code, straight from memory.
  [[nodiscard]] ROCD_INLINE float value_at(const rocd_packed_4bit& packed, int64_t index) const {
    const uint32_t byte = element<const uint8_t>(packed.packed, index >> 1);
    return value(index & 1 ? byte : byte >> 4, 1);
  }

 private:
  float own_;
};

/// A block's scale in two steps, so that the loads of the first can stay in flight.
class BlockScale {
 public:
  BlockScale() = default;

  /// Of the block that holds value `index`.
  ROCD_INLINE BlockScale(const Weights4Bit& weights, int64_t index)
      : factor_(element<const float>(weights.factors, index >> weights.factor_shift)),
        map_index_(element<const uint8_t>(weights.map_indices, index >> weights.block_shift)) {}

  /// For the reason that DenseReader::store gives.
  ROCD_INLINE void await() {
    factor_ = pinned(factor_);
    map_index_ = pinned(map_index_);
  }

  [[nodiscard]] ROCD_INLINE float value(const Weights4Bit& weights) const {
    const rocd_packed_4bit& packed = weights.packed;
    if (packed.nested_blocksize == 0) return factor_;
    return element<const float>(packed.nested_map, map_index_) * factor_ + packed.nested_offset;
  }

 private:
  float factor_;
  uint32_t map_index_;
};

}  // namespace rocd::impl::gpu
