#include "providers/aotriton/call.hpp"

#include <algorithm>

namespace rocd::impl::aotriton {
namespace {

bool is_square(const rocd_attention_problem& args) {
  if (!args.cu_seqlens_q.data) return args.seq_q == args.seq_k;
  return args.cu_seqlens_q.data == args.cu_seqlens_k.data &&
         args.cu_seqlens_q.stride == args.cu_seqlens_k.stride && args.rows_q == args.rows_k;
}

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

bool is_aligned(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer) % 16 == 0; }

/// AOTriton ignores the strides of LSE.
bool lse_is_dense(const rocd_attention_problem& args) {
  const int64_t* stride = args.lse.stride;
  return (args.seq_q == 1 || stride[2] == 1) && (args.heads_q == 1 || stride[1] == args.seq_q) &&
         (args.batch == 1 || stride[0] == args.heads_q * args.seq_q);
}

}  // namespace

AttentionCall::AttentionCall(const Problem& problem, const Release& target)
    : args(problem.as.attention),
      release(target),
      type(problem.type),
      backward(problem.op == ROCD_OP_ATTENTION_BACKWARD),
      mask(simplest_mask(args)) {}

std::array<StridedTensor, 5> AttentionCall::operands() const {
  const int64_t batch = packed() ? 1 : args.batch;
  return {{{"q", args.q, {batch, args.heads_q, args.rows_q, args.dim}},
           {"k", args.k, {batch, args.heads_k, args.rows_k, args.dim}},
           {"v", args.v, {batch, args.heads_k, args.rows_k, args.dim_v}},
           {"out", args.out, {batch, args.heads_q, args.rows_q, args.dim_v}},
           {"bias", args.bias, {batch, args.heads_q, args.rows_q, args.rows_k}}}};
}

std::array<StridedTensor, 4> AttentionCall::gradients() const {
  const auto [q, k, v, out, bias] = operands();
  return {{{"dout", args.dout, out.shape},
           {"dq", args.dq, q.shape},
           {"dk", args.dk, k.shape},
           {"dv", args.dv, v.shape}}};
}

bool AttentionCall::converts_rows() const {
  if (backward || may_leave_rows() || mask.keyless_rows) return true;
  if (!args.lse.data) return false;
  return release.lse_base != LogBase::kNatural || !lse_is_dense(args) || !is_aligned(args.lse.data);
}

bool AttentionCall::stages(const StridedTensor& gradient) const {
  return !layout_fits(gradient, release);
}

bool AttentionCall::needs_fixups() const { return converts_rows() || drops(); }

int64_t AttentionCall::lse_count() const {
  return args.heads_q * (packed() && release.packs_lse() ? args.rows_q : sequences() * args.seq_q);
}

bool AttentionCall::has_scratch_lse() const {
  if (args.lse.data) return converts_rows();
  return biased() || release.always_writes_lse();
}

bool layout_fits(const StridedTensor& operand, const Release& release, Why why) {
  const rocd_view& view = operand.view;
  if (!view.data) return true;
  if (!is_aligned(view.data)) {
    return why.decline("alignment", "{} starts {} bytes past a multiple of 16", operand.name,
                       reinterpret_cast<uintptr_t>(view.data) % 16);
  }
  if (operand.shape[3] > 1 && view.stride[3] != 1) {
    return why.decline("layout", "{} has innermost stride {}, not 1", operand.name, view.stride[3]);
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (view.stride[axis] % release.stride_multiple == 0) continue;
    return why.decline("layout", "{} has stride {} in dimension {}, not a multiple of {}",
                       operand.name, view.stride[axis], axis, release.stride_multiple);
  }
  return true;
}

}  // namespace rocd::impl::aotriton
