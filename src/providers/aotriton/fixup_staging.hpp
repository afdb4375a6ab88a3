// What each thread does of the kernels that stage a boolean mask.
#pragma once

#include "common/elements.hpp"
#include "providers/aotriton/fixups.hpp"

namespace rocd::impl::aotriton {

ROCD_PER_THREAD long place_in(const rocd_view& view, long sequence, long head, long row,
                              long column) {
  const int64_t* stride = view.stride;
  return sequence * stride[0] + head * stride[1] + row * stride[2] + column * stride[3];
}

/// On a grid of (keys, heads times runs of rows, sequences) of the mask. `seen` starts as zeros.
ROCD_PER_THREAD void mask_to_bias(const Staging& args, long key, long run, long sequence) {
  if (key >= args.keys) return;
  const long head = run % args.heads, first = run / args.heads * kMaskRowsPerThread;
  bool seen = false;
  for (long row = first; row < first + kMaskRowsPerThread && row < args.rows; ++row) {
    const auto* mask = static_cast<const uint8_t*>(args.mask.data);
    const bool visible = mask[place_in(args.mask, sequence, head, row, key)] != 0;
    store_element(args.bias.data, args.type, place_in(args.bias, sequence, head, row, key),
                  visible ? 0 : -__builtin_huge_valf());
    seen |= visible;
  }
  const long at = place_in(args.seen, sequence, head / args.heads_per_kv_head, 0, key);
  if (seen) static_cast<uint8_t*>(args.seen.data)[at] = 1;
}

/// On a grid of (keys times the columns of k and v over kColumnsPerThread, KV heads, sequences).
ROCD_PER_THREAD void copy_seen_keys(const Staging& args, long thread, long head, long sequence) {
  const long width = args.columns[0] + args.columns[1];
  const long key = thread * kColumnsPerThread / width;
  if (key >= args.keys) return;
  const bool seen =
      static_cast<const uint8_t*>(args.seen.data)[place_in(args.seen, sequence, head, 0, key)] != 0;
  const auto copy = [&](const rocd_view& from, const rocd_view& to, long first) {
    for (long column = first; column < first + kColumnsPerThread; ++column) {
      const float value =
          load_element(from.data, args.type, place_in(from, sequence, head, key, column));
      store_element(to.data, args.type, place_in(to, sequence, head, key, column),
                    seen ? value : 0);
    }
  };
  const long column = thread * kColumnsPerThread % width;
  if (column < args.columns[0]) return copy(args.given[0], args.copies[0], column);
  copy(args.given[1], args.copies[1], column - args.columns[0]);
}

}  // namespace rocd::impl::aotriton
