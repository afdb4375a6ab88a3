#include "providers/aiter/call.hpp"

#include <algorithm>

#include "common/arithmetic.hpp"
#include "providers/attention_common/operands.hpp"

namespace rocd::impl::aiter {
namespace {

constexpr int64_t kMaxGridSide = 65535;
constexpr int64_t kStrideMultiple = 8;

/// In 16-bit elements: offsets in bytes are compared as signed 32-bit numbers.
constexpr int64_t kMaxReach = (int64_t{1} << 30) - 1;

/// Offsets run this far past a sequence's end, where the hardware's range check stops the loads.
constexpr int64_t kRowsAhead = 1024;

/// Scores are masked, and their maximum found, before they are scaled.
constexpr float kLeastScale = 1e-20F, kGreatestScale = 1e20F;

/// How far the offsets within one sequence go.
int64_t reach_of(const StridedTensor& operand) {
  return (operand.shape[1] - 1) * operand.view.stride[1] +
         (operand.shape[2] + kRowsAhead) * operand.view.stride[2];
}

/// Calls `visit` on each tensor that AITER's kernel touches, until it returns false. Sizes and
/// strides are in 16-bit elements, whatever the type.
template <class Visit>
bool all_operands(const AttentionCall& call, const Visit& visit) {
  const auto [q, k, v, out, bias] = attention_operands(call.args);
  const auto [dout, dq, dk, dv] = attention_gradients(call.args);
  if (!visit(q) || !visit(k) || !visit(v) || !visit(out)) return false;
  if (!call.kernel.backward) return true;
  const auto in_workspace = [&](const char* name, int64_t rows, int64_t width) {
    const int64_t heads = call.args.heads_q;
    return StridedTensor{name,
                         {nullptr, {heads * rows * width, rows * width, width, 1}},
                         {q.shape[0], heads, rows, width}};
  };
  return visit(dout) && visit(dq) && visit(dk) && visit(dv) &&
         visit(in_workspace("dq in f32", call.args.rows_q, 2 * call.args.dim)) &&
         visit(in_workspace("dk by query head", call.args.rows_k, call.args.dim));
}

/// The kernels bound their loads by the row stride times the length. Where heads or sequences lie
/// between the rows, backward takes their offsets off that.
bool rows_are_apart(const StridedTensor& operand) {
  const int64_t* stride = operand.view.stride;
  int64_t width = operand.shape[3];
  for (const int axis : {0, 1}) {
    if (stride[axis] <= stride[2]) width += (operand.shape[axis] - 1) * stride[axis];
  }
  return width <= stride[2];
}

}  // namespace

AttentionCall::AttentionCall(const Problem& problem, Chip target)
    : args(problem.as.attention), chip(target), keys(args.rows_k) {
  const Mask mask = simplest_mask(args);
  kernel = {.backward = problem.op == ROCD_OP_ATTENTION_BACKWARD,
            .type = problem.type,
            .dim = args.dim,
            .dim_v = args.dim_v,
            .mask = mask.kind,
            .packed = args.cu_seqlens_q.data != nullptr};
  // Forward has only the bottom-right mask, which is the same without the keys that no query sees.
  if (kernel.backward || mask.kind != Mask::kTopLeft) return;
  if (!kernel.packed) keys = std::min(keys, args.seq_q);
  if (mask.square || (!kernel.packed && keys == args.seq_q)) kernel.mask = Mask::kBottomRight;
}

bool AttentionCall::sizes_fit(Why why) const {
  if (std::min({args.batch, args.heads_q, args.seq_q, args.seq_k, args.rows_q, args.rows_k}) == 0) {
    return why.decline("empty_sequence", "there are no queries or no keys");
  }
  if (std::max(args.batch, args.heads_q) > kMaxGridSide) {
    return why.decline("size_limit", "{} sequences and {} heads, limit {}", args.batch,
                       args.heads_q, kMaxGridSide);
  }
  if (std::max(args.rows_q, args.rows_k) > kMaxReach / args.dim) {
    return why.decline("size_limit", "a head spans 2 GiB or more");
  }
  const int64_t tile = kernel.tile(chip);
  if (chip == Chip::kMi350 && kernel.backward && !kernel.packed &&
      kernel.mask == Mask::kBottomRight && keys > tile && keys % tile != 0) {
    return why.decline("known_fault",
                       "on gfx950, backward with a bottom-right mask writes past dk and dv unless "
                       "the keys are a multiple of {}",
                       tile);
  }
  return true;
}

bool AttentionCall::layouts_fit(Why why) const {
  const auto fits = [&](const StridedTensor& operand) {
    if (!has_aligned_rows(operand, kStrideMultiple, why)) return false;
    const int64_t* stride = operand.view.stride;
    if (std::max(stride[1], stride[2]) > kMaxReach || reach_of(operand) > kMaxReach) {
      return why.decline("size_limit", "a sequence of {} spans about 2 GiB or more", operand.name);
    }
    return rows_are_apart(operand) ||
           why.decline("layout", "{} has only one row, or rows that overlap", operand.name);
  };
  if (!all_operands(*this, fits)) return false;
  return !kernel.packed || (args.cu_seqlens_q.stride == 1 && args.cu_seqlens_k.stride == 1) ||
         why.decline("layout", "cu_seqlens is not dense");
}

std::optional<std::size_t> AttentionCall::find_kernel(Why why) const {
  const auto* found = std::ranges::find(kKernels, kernel);
  Kernel unmasked = kernel;
  unmasked.mask = Mask::kNone;
  if (!kernel.backward && kernel.type != ROCD_TYPE_BF16) {
    why.decline("type", "its forward kernels take only bf16");
  } else if (!kernel.runs_on(chip) ||
             (found == kKernels.end() && std::ranges::count(kKernels, unmasked) == 0)) {
    const char* in_backward = chip == Chip::kMi350 ? "128" : "64 or 128";
    why.decline("head_size", "head sizes {} and {}, but it takes {}", args.dim, args.dim_v,
                kernel.backward ? in_backward : "128, or 192 and 128");
  } else if (found == kKernels.end()) {
    why.decline(
        "unsupported_mask", "the mask is {}",
        kernel.mask == Mask::kTopLeft ? "top-left, and queries may outnumber keys" : "a window");
  } else if (args.scale < kLeastScale || args.scale > kGreatestScale) {
    why.decline("known_fault",
                "the scale is {}, and it can give NaN unless that is between {} and {}", args.scale,
                kLeastScale, kGreatestScale);
  } else if (sizes_fit(why) && layouts_fit(why)) {
    return found - kKernels.begin();
  }
  return std::nullopt;
}

int64_t AttentionCall::workgroups(int64_t rows) const {
  // Under a causal mask each takes a tile from either end, so that all have equal work.
  const bool pairs = kernel.mask != Mask::kNone && !kernel.is_heads_first(chip);
  return ceil_div(rows, kernel.tile(chip) * (pairs ? 2 : 1));
}

int64_t AttentionCall::sequences_per_launch() const {
  int64_t most = args.batch;
  all_operands(*this, [&](const StridedTensor& operand) {
    if (const int64_t stride = operand.view.stride[0]; operand.shape[0] > 1 && stride > 0) {
      most = std::min(most, 1 + (kMaxReach - reach_of(operand)) / stride);
    }
    return true;
  });
  return most;
}

uint64_t AttentionCall::lay_out(void* workspace, Buffers& buffers) const {
  uint64_t bytes = 0;
  const auto take = [&](int64_t size) {
    void* start = workspace != nullptr ? static_cast<char*>(workspace) + bytes : nullptr;
    bytes += round_up(size, ROCD_WORKSPACE_ALIGNMENT);
    return start;
  };
  const int64_t heads = (kernel.packed ? 1 : args.batch) * args.heads_q;
  const auto dense = [&](int64_t rows, int64_t columns, rocd_type type) {
    const int64_t head = rows * columns;
    return rocd_view{take(heads * head * type_bytes(type)),
                     {kernel.packed ? 0 : args.heads_q * head, head, columns, 1}};
  };
  if (!kernel.backward) {
    const bool is_direct = args.lse.data != nullptr && lse_is_dense(args);
    buffers = {.problem = args,
               .lse = is_direct ? args.lse : dense(args.rows_q, 1, ROCD_TYPE_F32),
               .type = kernel.type,
               .is_causal = kernel.mask != Mask::kNone};
    if (!kernel.packed) buffers.problem.seq_k = keys;
    return bytes;
  }
  const bool grouped = args.heads_q != args.heads_k;
  buffers = {.problem = args,
             .lse = dense(args.rows_q, 1, ROCD_TYPE_F32),
             .delta = dense(args.rows_q, 1, ROCD_TYPE_F32),
             .dq = dense(args.rows_q, args.dim, ROCD_TYPE_F32),
             .dk = grouped ? dense(args.rows_k, args.dim, kernel.type) : args.dk,
             .dv = grouped ? dense(args.rows_k, args.dim, kernel.type) : args.dv,
             .large = {.rows = static_cast<LargeRow*>(
                           take(heads * args.rows_q * int64_t{sizeof(LargeRow)})),
                       .flags = static_cast<int32_t*>(
                           take(args.batch * args.heads_k * int64_t{sizeof(int32_t)})),
                       .limit = largest_usable_lse(kernel.type)},
             .type = kernel.type};
  return bytes;
}

}  // namespace rocd::impl::aiter
