#include "providers/aotriton/entry_points.hpp"

#include <algorithm>
#include <limits>

namespace rocd::impl::aotriton {
namespace {

abi::DType dtype_of(rocd_type type) {
  if (type == ROCD_TYPE_F32) return abi::kFloat32;
  return type == ROCD_TYPE_F16 ? abi::kFloat16 : abi::kBFloat16;
}

/// A dimension of size 1 gets the stride that it would have in a dense tensor, instead of 0.
abi::Tensor<4> tensor_of(const Operand& operand, const Call& call) {
  abi::Tensor<4> tensor{.data = operand.view.data, .dtype = dtype_of(call.type)};
  if (!tensor.data) return tensor;
  const auto multiple = static_cast<uint64_t>(call.release.stride_multiple);
  uint64_t dense = 1;
  for (int axis = 3; axis >= 0; --axis) {
    tensor.sizes[axis] = operand.shape[axis];
    tensor.strides[axis] = operand.shape[axis] == 1 ? dense : operand.view.stride[axis];
    dense = (tensor.sizes[axis] * tensor.strides[axis] + multiple - 1) / multiple * multiple;
  }
  return tensor;
}

abi::Tensor<1> bounds_of(const int32_t* bounds, const Call& call) {
  const uint64_t count = bounds ? call.sequences() + 1 : 0;
  return {bounds, {count}, {1}, abi::kInt32};
}

abi::Tensor<2> lse_of(const float* lse, const Call& call) {
  const bool by_packed_row = call.packed() && call.release.packs_lse();
  const uint64_t rows = call.args.heads_q * (by_packed_row ? 1 : call.sequences());
  const uint64_t columns = by_packed_row ? call.args.rows_q : call.args.seq_q;
  return {lse, {rows, columns}, {columns, 1}, abi::kFloat32};
}

abi::ParamsHead head_of(const Call& call, const Buffers& buffers) {
  const auto [q, k, v, out, bias] = call.operands();
  return {.q = tensor_of(q, call),
          .k = tensor_of(k, call),
          .v = tensor_of(v, call),
          .bias = tensor_of(bias, call),
          .scale = call.args.scale,
          .lse = lse_of(buffers.lse, call),
          .out = tensor_of(out, call),
          .cu_seqlens_q = bounds_of(buffers.bounds_q, call),
          .cu_seqlens_k = bounds_of(buffers.bounds_k, call),
          .max_seqlen_q = static_cast<int32_t>(call.args.seq_q),
          .max_seqlen_k = static_cast<int32_t>(call.args.seq_k)};
}

abi::ParamsTail tail_of(const Call& call, const Buffers& buffers) {
  abi::ParamsTail tail{.counter = {buffers.counter, abi::kInt32}};
  if (call.packed()) {
    tail.varlen_type = call.release.packs_lse() ? abi::kStridedLengths : abi::kCompactLengths;
  }
  if (call.mask.kind == Mask::kNone) return tail;
  tail.causal_type = abi::kWindowed;
  if (call.mask.kind == Mask::kWindow) {
    tail.window_left = static_cast<int32_t>(call.mask.left);
    tail.window_right = static_cast<int32_t>(call.mask.right);
  } else {
    tail.window_left = tail.window_right =
        call.mask.kind == Mask::kTopLeft ? abi::kTopLeftCausal : abi::kBottomRightCausal;
  }
  return tail;
}

template <class... Leading>
HipError call_v2(void* function, const Release& release, const abi::Params1& params, void* stream,
                 Leading... leading) {
  const auto with = [&]<class... Counter>(Counter... counter) {
    using Function = typename abi::V2<Leading...>::template Function<Counter...>;
    return reinterpret_cast<Function*>(function)(
        leading..., params.head.scale, params.head.lse, params.head.out, 0, {}, {}, 0, {}, {}, {},
        params.tail.causal_type != 0, counter..., stream, nullptr);
  };
  return release.takes_counter() ? with(params.tail.counter) : with();
}

HipError forward_v2(void* function, const Call& call, const abi::Params1& params, void* stream) {
  const abi::ParamsHead& head = params.head;
  const auto with = [&](auto... between) {
    return call_v2(function, call.release, params, stream, head.q, head.k, head.v, between...);
  };
  if (!call.packed()) return with(head.bias);
  if (call.release.entry == Entry::kV2) {
    return with(head.cu_seqlens_q, head.cu_seqlens_k, head.max_seqlen_q, head.max_seqlen_k,
                head.bias);
  }
  return with(head.bias, head.cu_seqlens_q, head.cu_seqlens_k, head.max_seqlen_q,
              head.max_seqlen_k);
}

bool is_ordinary(const Operand& operand, rocd_type type) {
  if (!operand.view.data) return true;
  int64_t span = 1;
  for (int axis = 0; axis < 4; ++axis) {
    if (operand.shape[axis] > 1 && operand.view.stride[axis] == 0) return false;
    span += (operand.shape[axis] - 1) * operand.view.stride[axis];
  }
  return span <= std::numeric_limits<int32_t>::max() / type_bytes(type);
}

}  // namespace

EntryPoints::EntryPoints(void* library, const Install& install) {
  const auto name = [&](std::string_view symbol) {
    return abi::mangled(install.name_space, symbol);
  };
  // The last remnant of the v2 interface, which a newer release may drop.
  check_gpu_ = reinterpret_cast<abi::CheckGpu*>(find_symbol(library, name(abi::kCheckGpu).c_str()));
  dense_ = require_symbol(library, name(abi::dense_symbol(install.release->entry)).c_str());
  packed_ = require_symbol(library, name(abi::packed_symbol(install.release->entry)).c_str());
}

HipError EntryPoints::check_gpu() const { return check_gpu_ ? check_gpu_(nullptr) : hip::kSuccess; }

HipError EntryPoints::forward(const Call& call, const Buffers& buffers, bool triton_only,
                              void* stream) const {
  void* function = call.packed() ? packed_ : dense_;
  const abi::Params1 params{head_of(call, buffers), tail_of(call, buffers)};
  if (call.release.entry < Entry::kV3Params1) return forward_v2(function, call, params, stream);

  auto* forward_v3 = reinterpret_cast<abi::ForwardV3*>(function);
  if (call.release.entry == Entry::kV3Params1) return forward_v3(&params, 1, stream, nullptr);
  const abi::Params3 wider{params.head, bounds_of(buffers.starts_q, call), params.head.cu_seqlens_k,
                           params.tail};
  const abi::Options options{.backend = abi::kTritonBackend};
  return forward_v3(&wider, 3, stream, triton_only ? &options : nullptr);
}

bool needs_triton_backend(const Call& call) {
  const auto ordinary = [&](const Operand& operand) { return is_ordinary(operand, call.type); };
  return call.release.entry == Entry::kV3Params3 &&
         (call.packed() || call.args.scale <= 0 || !std::ranges::all_of(call.operands(), ordinary));
}

}  // namespace rocd::impl::aotriton
