#include "providers/aotriton/limits.hpp"

#include <algorithm>
#include <limits>

#include "common/arithmetic.hpp"

namespace rocd::impl::aotriton {
namespace {

constexpr int64_t kMaxGridSide = 65535;
constexpr int64_t kMaxLength = 1 << 24;
constexpr int64_t kMaxPackedRows = 1 << 30;
constexpr int64_t kMaxResultRows = std::numeric_limits<int32_t>::max();
constexpr int64_t kHeadSizeMultiple = 8;

/// The kernels number their random draws, four keys to a draw, in 32 bits.
constexpr int64_t kMaxDraws = std::numeric_limits<int32_t>::max();
constexpr int64_t kKeysPerDraw = 4;

constexpr Version kNotFixed = {std::numeric_limits<int>::max()};

/// Below it, a bias divided by the scale may overflow.
constexpr float kLeastScaleWithBias = 1e-20F;

/// The larger head size picks the kernel: one serves each such range.
bool head_size_is_in(const AttentionCall& call, int64_t above, int64_t up_to) {
  const int64_t size = std::max(call.args.dim, call.args.dim_v);
  return size > above && size <= up_to;
}

enum Direction { kForward, kBackward, kBoth };

/// A way in which AOTriton returns wrong numbers and success, or crashes.
struct Fault {
  Version since, fixed;
  Direction direction;
  std::string_view processors;  ///< How their names start.
  bool (*strikes)(const AttentionCall&);
  const char* effect;
};

// clang-format off
constexpr Fault kFaults[] = {
    {{0, 7, 0}, {0, 8, 0}, kForward, "",
     [](const AttentionCall& call) { return call.grouped(); },
     "pairs query heads with the wrong KV heads when there are fewer of those"},
    {{0, 7, 0}, {0, 8, 0}, kForward, "",
     [](const AttentionCall& call) { return call.mask.kind != Mask::kNone && !call.mask.square; },
     "shifts its causal mask when there are not as many keys as queries"},
    {{0, 7, 0}, {0, 8, 2}, kForward, "",
     [](const AttentionCall& call) { return call.biased(); },
     "ignores the batch index when it reads a bias mask"},
    {{0, 10, 0}, {0, 11, 0}, kForward, "",
     [](const AttentionCall& call) { return call.biased(); },
     "works around a compiler fault in its bias kernels only in its v2 entry point"},
    {{0, 10, 0}, {0, 11, 0}, kForward, "",
     [](const AttentionCall& call) { return call.args.k.stride[2] != call.args.v.stride[2]; },
     "steps through v with the row stride of k"},
    {{0, 10, 0}, {0, 11, 2}, kBoth, "",
     [](const AttentionCall& call) {
       return call.mask.kind == Mask::kWindow && call.mask.left != call.mask.right;
     },
     "uses the left window for both sides"},
    {{0, 9, 0}, {0, 12, 0}, kForward, "gfx950",
     [](const AttentionCall& call) { return call.args.dim <= 16; },
     "is now and then wrong on gfx950 for head sizes up to 16"},
    {{0, 11, 0}, {0, 11, 1}, kBoth, "gfx110",
     [](const AttentionCall&) { return true; },
     "has miscompiled kernels for gfx110x, which give large errors and NaN"},
    {{0, 12, 0}, kNotFixed, kForward, "gfx1150",
     [](const AttentionCall& call) {
       return call.type == ROCD_TYPE_F32 && call.mask.kind != Mask::kNone &&
              head_size_is_in(call, 64, 80);
     },
     "now and then gives an LSE of NaN on gfx1150, in f32 with a mask and head size 72 or 80"},
    {{0, 10, 0}, kNotFixed, kForward, "",
     [](const AttentionCall& call) { return call.mask.keyless_rows; },
     "leaves rows unwritten, or writes past their end, when the mask leaves a row without keys"},
    {{0, 9, 0}, {0, 10, 0}, kBoth, "",
     [](const AttentionCall& call) { return call.drops(); },
     "is not trusted with dropout, with which a build of it crashed on an emulated GPU"},
    {{0, 9, 0}, {0, 10, 0}, kBackward, "gfx950",
     [](const AttentionCall& call) { return head_size_is_in(call, 32, 48) || head_size_is_in(call, 64, 80); },
     "uses backward kernels for head sizes 40, 48, 72 and 80 that are miscompiled on gfx950"},
    {{0, 9, 0}, {0, 12, 0}, kBackward, "",
     [](const AttentionCall& call) { return call.biased() && call.grouped() && call.args.bias.stride[1] != 0; },
     "reads the bias by KV head, not by query head, for dk and dv"},
    {{0, 9, 0}, {0, 15, 0}, kBackward, "",
     [](const AttentionCall& call) { return call.args.scale < 0; },
     "masks scores before it scales them in backward, so a negative scale gives NaN"},
    {{0, 9, 0}, {0, 15, 0}, kBackward, "",
     [](const AttentionCall& call) { return call.biased() && call.args.scale < kLeastScaleWithBias; },
     "divides the bias by the scale in backward, and this scale is too near 0"},
};
// clang-format on

bool avoids_faults(const AttentionCall& call, Version version, std::string_view processor,
                   Why why) {
  for (const Fault& fault : kFaults) {
    if (version < fault.since || version >= fault.fixed) continue;
    if (fault.direction == kForward && !call.needs_forward()) continue;
    if (fault.direction == kBackward && !call.needs_backward()) continue;
    if (!processor.starts_with(fault.processors)) continue;
    if (!fault.strikes(call)) continue;
    if (!why.asked()) return false;
    why.decline("known_fault", "AOTriton {} {}", version.str(), fault.effect);
    return fault.fixed != kNotFixed && advise_installing(fault.fixed, why);
  }
  return true;
}

bool head_sizes_fit(const AttentionCall& call, std::string_view processor, Why why) {
  const int limit = call.release.head_size_limit(processor);
  for (const int64_t size : {call.args.dim, call.args.dim_v}) {
    if (size > limit) {
      return why.decline("head_size", "head size {}, limit {} on {}", size, limit, processor);
    }
    if (size % kHeadSizeMultiple != 0) {
      return why.decline("head_size", "head size {} is not a multiple of {}", size,
                         kHeadSizeMultiple);
    }
  }
  if (call.args.dim != call.args.dim_v && !call.release.takes_two_head_sizes()) {
    why.decline("head_size", "k has head size {} and v has {}, but this release takes only one",
                call.args.dim, call.args.dim_v);
    return advise_installing(first_release_that(&Release::takes_two_head_sizes), why);
  }
  return true;
}

bool mask_fits(const AttentionCall& call, Why why) {
  const Mask::Kind kind = call.mask.kind;
  if (kind == Mask::kShiftedWindow) {
    return why.decline("unsupported_mask",
                       "a window over packed sequences is aligned bottom-right, but AOTriton's "
                       "windows are aligned top-left");
  }
  // select_rows would renumber the rows, and with them the draws.
  if (kind == Mask::kBottomRight && call.packed() && call.drops()) {
    why.decline("unsupported_mask", "dropout with a bottom-right mask over packed sequences");
    return why.fix("If the lengths are equal, pass one tensor for both cu_seqlens");
  }
  if (kind != Mask::kNone && kind != Mask::kTopLeft && !call.release.takes_windows()) {
    why.decline("unsupported_mask", "the mask is {}, but this release has only top-left causal",
                kind == Mask::kWindow ? "a window" : "bottom-right causal");
    return advise_installing(kOldestAdvised, why);
  }
  return true;
}

bool bias_fits(const AttentionCall& call, Why why) {
  if (!call.biased()) return true;
  if (call.mask.kind != Mask::kNone) {
    why.decline("unsupported_bias", "AOTriton has no kernel for a bias together with a mask");
    return why.fix("Put the mask into the bias, as -inf");
  }
  if (call.packed()) {
    return why.decline("unsupported_bias", "AOTriton does not index a bias by packed row");
  }
  if (call.drops()) {
    return why.decline("unsupported_bias",
                       "rows in which a bias overflows are redone outside AOTriton, where its "
                       "dropout mask is not to be had");
  }
  if (call.args.bias_type != call.type) {
    return why.decline("unsupported_bias", "bias is {}, but AOTriton needs q's type, {}",
                       type_name(call.args.bias_type), type_name(call.type));
  }
  return true;
}

bool within(const char* what, int64_t count, int64_t limit, Why why) {
  return count <= limit || why.decline("size_limit", "{} {}, limit {}", count, what, limit);
}

bool draws_fit(const AttentionCall& call, Why why) {
  if (!call.drops()) return true;
  const rocd_attention_problem& args = call.args;
  const int64_t draws_per_row = ceil_div(args.seq_k, kKeysPerDraw);
  return within("random draws for dropout",
                call.sequences() * args.heads_q * args.seq_q * draws_per_row, kMaxDraws, why);
}

}  // namespace

bool sizes_fit(const rocd_attention_problem& args, Why why) {
  if (args.seq_k == 0 || args.rows_k == 0 || args.seq_q == 0) {
    return why.decline("empty_sequence", "{} queries and {} keys, but AOTriton needs one of each",
                       args.seq_q, std::min(args.seq_k, args.rows_k));
  }
  if (args.heads_q == 0) {
    return why.decline("empty_sequence", "there are no query heads, but AOTriton needs one");
  }
  const int64_t slots_each = args.cu_seqlens_q.data ? 2 : 1;
  return within("sequences", args.batch, kMaxGridSide / slots_each, why) &&
         within("heads", args.heads_q, kMaxGridSide, why) &&
         within("rows in a sequence", std::max(args.seq_q, args.seq_k), kMaxLength, why) &&
         within("packed rows", std::max(args.rows_q, args.rows_k), kMaxPackedRows, why) &&
         within("query rows over all heads and sequences", args.batch * args.heads_q * args.seq_q,
                kMaxResultRows / slots_each, why);
}

bool computes_right(const AttentionCall& call, Version version, std::string_view processor,
                    Why why) {
  if (!mask_fits(call, why) || !avoids_faults(call, version, processor, why) ||
      !head_sizes_fit(call, processor, why) || !bias_fits(call, why) || !draws_fit(call, why)) {
    return false;
  }
  return std::ranges::all_of(attention_operands(call.args), [&](const StridedTensor& operand) {
    return has_aligned_rows(operand, call.release.stride_multiple, why);
  });
}

}  // namespace rocd::impl::aotriton
