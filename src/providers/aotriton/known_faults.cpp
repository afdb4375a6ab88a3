#include "providers/aotriton/known_faults.hpp"

#include <algorithm>
#include <limits>

namespace rocd::impl::aotriton {
namespace {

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

}  // namespace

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

}  // namespace rocd::impl::aotriton
