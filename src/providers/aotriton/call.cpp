#include "providers/aotriton/call.hpp"

#include "common/arithmetic.hpp"

namespace rocd::impl::aotriton {
namespace {

/// With dropout a large row is lost, so the limit is where f32's spacing reaches 0.2%.
constexpr float kLargestLseWithDropout = 16384;

}  // namespace

AttentionCall::AttentionCall(const Problem& problem, const Release& target)
    : args(problem.as.attention),
      release(target),
      type(problem.type),
      backward(problem.op == ROCD_OP_ATTENTION_BACKWARD),
      mask(simplest_mask(args)) {}

bool AttentionCall::converts_rows() const {
  if (backward || may_leave_rows() || mask.keyless_rows) return true;
  if (!args.lse.data) return false;
  return release.lse_base != LogBase::kNatural || !lse_is_dense(args) || !is_aligned(args.lse.data);
}

bool AttentionCall::stages(const StridedTensor& gradient) const {
  return !has_aligned_rows(gradient, release.stride_multiple);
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
  buffers.gradients = attention_gradients(args);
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

}  // namespace rocd::impl::aotriton
