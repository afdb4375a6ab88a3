#include "providers/aotriton/workspace.hpp"

#include "common/arithmetic.hpp"

namespace rocd::impl::aotriton {
namespace {

/// With dropout a large row is lost, so the limit is where f32's spacing reaches 0.2%.
constexpr float kLargestLseWithDropout = 16384;

}  // namespace

template <class T>
T* WorkspaceLayout::take(int64_t count) {
  T* taken = start_ ? reinterpret_cast<T*>(start_ + bytes) : nullptr;
  bytes += round_up(count * int64_t{sizeof(T)}, ROCD_WORKSPACE_ALIGNMENT);
  return taken;
}

WorkspaceLayout::WorkspaceLayout(const AttentionCall& call, void* workspace)
    : start_(static_cast<std::byte*>(workspace)) {
  if (!call.backward && call.mask.kind != Mask::kNone && call.release.takes_counter()) {
    buffers.counter = take<int32_t>(1);
  }
  if (call.drops()) buffers.philox = take<Philox>(1);
  if (call.packed()) {
    for (int32_t** bounds : {&buffers.bounds_q, &buffers.bounds_k, &buffers.starts_q}) {
      *bounds = take<int32_t>(call.sequences() + 1);
    }
  }
  buffers.lse = call.has_scratch_lse() ? take<float>(call.lse_count())
                                       : static_cast<float*>(call.args.lse.data);
  if (call.backward) take_for_backward(call);
}

void WorkspaceLayout::take_for_backward(const AttentionCall& call) {
  buffers.delta = take<float>(call.lse_count());
  const rocd_attention_problem& args = call.args;
  buffers.large = {take<LargeRow>((call.packed() ? 1 : args.batch) * args.heads_q * args.rows_q),
                   take<int32_t>(args.batch * args.heads_k),
                   call.drops() ? kLargestLseWithDropout : largest_usable_lse(call.type)};
  buffers.gradients = call.gradients();
  for (StridedTensor& gradient : buffers.gradients) {
    if (!call.stages(gradient)) continue;
    const auto [batch, heads, rows, columns] = gradient.shape;
    const int64_t pitch = round_up(columns, call.release.stride_multiple);
    // As in any packed operand, a batch of one has stride 0.
    gradient.view = {take<std::byte>(batch * heads * rows * pitch * type_bytes(call.type)),
                     {batch == 1 ? 0 : heads * rows * pitch, rows * pitch, pitch, 1}};
  }
}

}  // namespace rocd::impl::aotriton
