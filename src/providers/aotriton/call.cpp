#include "providers/aotriton/call.hpp"

#include <algorithm>

#include "common/arithmetic.hpp"

namespace rocd::impl::aotriton {
namespace {

/// With dropout a large row is lost, so the limit is where f32's spacing reaches 0.2%.
constexpr float kLargestLseWithDropout = 16384;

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

Buffers AttentionCall::buffers_in(void* workspace) const {
  Buffers buffers;
  const auto take = [&]<class T>(T*& buffer, int64_t count) {
    if (workspace) buffer = reinterpret_cast<T*>(static_cast<char*>(workspace) + buffers.bytes);
    buffers.bytes += round_up(count * int64_t{sizeof(T)}, ROCD_WORKSPACE_ALIGNMENT);
  };
  if (!backward && mask.kind != Mask::kNone && release.takes_counter()) take(buffers.counter, 1);
  if (drops()) take(buffers.philox, 1);
  if (packed()) {
    for (int32_t** bounds : {&buffers.bounds_q, &buffers.bounds_k, &buffers.starts_q}) {
      take(*bounds, sequences() + 1);
    }
  }
  const int64_t lse_count = args.heads_q * (packs_lse() ? args.rows_q : sequences() * args.seq_q);
  if (args.lse.data ? converts_rows() : biased() || release.always_writes_lse()) {
    take(buffers.lse, lse_count);
  } else {
    buffers.lse = static_cast<float*>(args.lse.data);
  }
  if (!backward) return buffers;

  take(buffers.delta, lse_count);
  take(buffers.large.rows, (packed() ? 1 : args.batch) * args.heads_q * args.rows_q);
  take(buffers.large.flags, args.batch * args.heads_k);
  buffers.large.limit = drops() ? kLargestLseWithDropout : largest_usable_lse(type);
  buffers.gradients = gradients();
  for (StridedTensor& gradient : buffers.gradients) {
    if (!stages(gradient)) continue;
    const auto [batch, heads, rows, columns] = gradient.shape;
    const int64_t pitch = round_up(columns, release.stride_multiple);
    std::byte* copy = nullptr;
    take(copy, batch * heads * rows * pitch * type_bytes(type));
    // As in any packed operand, a batch of one has stride 0.
    gradient.view = {copy, {batch == 1 ? 0 : heads * rows * pitch, rows * pitch, pitch, 1}};
  }
  return buffers;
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
