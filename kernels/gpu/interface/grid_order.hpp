// Which work each workgroup of a grid takes. MI300 and MI350 deal workgroups in turn to eight dies,
// each with an L2 cache of its own, so those that share operands should be eight apart.
#pragma once

#include "gpu/interface/arguments.hpp"

namespace rocd::impl::gpu {

struct Place {
  uint32_t x, y;
};

/// Runs through 2^shift values of y, which is the head, before the next x.
constexpr Place interleave_heads(Place launched, uint32_t grid_x, uint32_t shift) {
  const uint32_t among = (1U << shift) - 1;
  const uint32_t index = (launched.y & among) * grid_x + launched.x;
  return {index >> shift, (launched.y & ~among) | (index & among)};
}

/// Gives each of 2^shift dies a run of the `count` indices.
constexpr uint32_t gather_on_die(uint32_t launched, uint32_t count, uint32_t shift) {
  const uint32_t die = launched & ((1U << shift) - 1), longer = count & ((1U << shift) - 1);
  return die * (count >> shift) + (die < longer ? die : longer) + (launched >> shift);
}

/// A workgroup's part of the keys of one tile of forward's rows.
struct KeySplit {
  uint32_t tile;  ///< From the last, which under a causal mask has the most keys.
  uint32_t index;
};

constexpr KeySplit key_split(const AttentionArguments& arguments, uint32_t number) {
  if (arguments.tiles_with_split[0] == 0)
    return {number / arguments.splits, number % arguments.splits};
  KeySplit split = {number, 0};
#pragma GCC unroll 8
  for (uint32_t index = 0; index + 1 < kMostUnevenSplits; ++index) {
    const uint32_t tiles = arguments.tiles_with_split[index];
    if (split.index == index && split.tile >= tiles) split = {split.tile - tiles, index + 1};
  }
  return split;
}

constexpr uint32_t splits_of(const AttentionArguments& arguments, uint32_t tile) {
  if (arguments.tiles_with_split[0] == 0) return arguments.splits;
  uint32_t count = 0;
#pragma GCC unroll 8
  for (const uint32_t tiles : arguments.tiles_with_split) count += tile < tiles ? 1 : 0;
  return count;
}

}  // namespace rocd::impl::gpu
