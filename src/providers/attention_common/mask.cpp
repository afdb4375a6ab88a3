#include "providers/attention_common/mask.hpp"

#include <algorithm>

namespace rocd::impl {
namespace {

bool is_square(const rocd_attention_problem& args) {
  if (!args.cu_seqlens_q.data) return args.seq_q == args.seq_k;
  return args.cu_seqlens_q.data == args.cu_seqlens_k.data &&
         args.cu_seqlens_q.stride == args.cu_seqlens_k.stride && args.rows_q == args.rows_k;
}

}  // namespace

Mask simplest_mask(const rocd_attention_problem& args) {
  Mask mask{.square = is_square(args)};
  const bool packed = args.cu_seqlens_q.data != nullptr;
  const auto bounded = [&](int64_t window) {
    const int64_t everything = args.seq_q + args.seq_k;
    return window == ROCD_WINDOW_OPEN ? everything : std::min(window, everything);
  };
  // With a packed problem's bounds for lengths, a side found open is open in every sequence.
  const bool shifted = args.bottom_right != 0 && !mask.square;
  const int64_t shift = shifted ? args.seq_k - args.seq_q : 0;
  mask.left = std::min(bounded(args.window_left) - shift, args.seq_q);
  mask.right = std::min(bounded(args.window_right) + shift, args.seq_k);
  mask.keyless_rows = !packed && (mask.right < 0 || args.seq_q - mask.left > args.seq_k);

  const bool open_left = mask.left >= args.seq_q - 1;
  if (open_left && mask.right >= args.seq_k - 1) {
    mask.kind = Mask::kNone;
  } else if (packed && shifted) {
    mask.kind = open_left && args.window_right == 0 ? Mask::kBottomRight : Mask::kShiftedWindow;
  } else if (open_left && mask.right == 0) {
    mask.kind = Mask::kTopLeft;
  } else if (open_left && !packed && mask.right == args.seq_k - args.seq_q) {
    mask.kind = Mask::kBottomRight;
  } else {
    mask.kind = Mask::kWindow;
  }
  return mask;
}

}  // namespace rocd::impl
