#include "providers/aotriton/entry_points.hpp"

#include <algorithm>
#include <limits>

#include "common/arithmetic.hpp"

namespace rocd::impl::aotriton {
namespace {

abi::DType dtype_of(rocd_type type) {
  static_assert(kTypeCount == 4, "a new type needs its code here before the provider lists it");
  if (type == ROCD_TYPE_F32) return abi::kFloat32;
  return type == ROCD_TYPE_F16 ? abi::kFloat16 : abi::kBFloat16;
}

/// A dimension of size 1 gets the stride that it would have in a dense tensor, instead of 0.
abi::Tensor<4> tensor_of(const StridedTensor& operand, const AttentionCall& call) {
  abi::Tensor<4> tensor{.data = operand.view.data, .dtype = dtype_of(call.type)};
  if (!tensor.data) return tensor;
  uint64_t dense = 1;
  for (int axis = 3; axis >= 0; --axis) {
    tensor.sizes[axis] = operand.shape[axis];
    tensor.strides[axis] = operand.shape[axis] == 1 ? dense : operand.view.stride[axis];
    dense = round_up(static_cast<int64_t>(tensor.sizes[axis] * tensor.strides[axis]),
                     call.release.stride_multiple);
  }
  return tensor;
}

abi::Tensor<1> bounds_of(const int32_t* bounds, const AttentionCall& call) {
  const uint64_t count = bounds ? call.sequences() + 1 : 0;
  return {bounds, {count}, {1}, abi::kInt32};
}

abi::Tensor<2> lse_of(const float* lse, const AttentionCall& call) {
  const uint64_t rows = call.args.heads_q * (call.packs_lse() ? 1 : call.sequences());
  const uint64_t columns = call.packs_lse() ? call.args.rows_q : call.args.seq_q;
  return {lse, {rows, columns}, {columns, 1}, abi::kFloat32};
}

abi::Packing packing_of(const AttentionCall& call, const Buffers& buffers) {
  return {bounds_of(buffers.bounds_q, call), bounds_of(buffers.bounds_k, call),
          static_cast<int32_t>(call.args.seq_q), static_cast<int32_t>(call.args.seq_k)};
}

abi::Dropout dropout_of(const AttentionCall& call, const Buffers& buffers) {
  if (!call.drops()) return {};
  return {call.args.dropout,
          {&buffers.philox->seed, abi::kUInt64},
          {&buffers.philox->counter, abi::kUInt64}};
}

abi::Geometry geometry_of(const AttentionCall& call) {
  abi::Geometry geometry{};
  if (call.packed()) {
    geometry.varlen_type = call.release.packs_lse() ? abi::kStridedLengths : abi::kCompactLengths;
  }
  if (call.mask.kind == Mask::kNone) return geometry;
  geometry.causal_type = abi::kWindowed;
  if (call.mask.kind == Mask::kWindow) {
    geometry.window_left = static_cast<int32_t>(call.mask.left);
    geometry.window_right = static_cast<int32_t>(call.mask.right);
  } else {
    geometry.window_left = geometry.window_right =
        call.mask.kind == Mask::kTopLeft ? abi::kTopLeftCausal : abi::kBottomRightCausal;
  }
  return geometry;
}

abi::Params1 forward_params(const AttentionCall& call, const Buffers& buffers) {
  const auto [q, k, v, out, bias] = attention_operands(call.args);
  return {{.q = tensor_of(q, call),
           .k = tensor_of(k, call),
           .v = tensor_of(v, call),
           .bias = tensor_of(bias, call),
           .scale = call.args.scale,
           .lse = lse_of(buffers.lse, call),
           .out = tensor_of(out, call),
           .packing = packing_of(call, buffers)},
          {.dropout = dropout_of(call, buffers),
           .counter = {buffers.counter, abi::kInt32},
           .geometry = geometry_of(call)}};
}

abi::BackwardParams1 backward_params(const AttentionCall& call, const Buffers& buffers) {
  const auto [q, k, v, out, bias] = attention_operands(call.args);
  const auto [dout, dq, dk, dv] = buffers.gradients;
  // With no strides, `dbias` is not written.
  abi::BackwardHead head{.q = tensor_of(q, call),
                         .k = tensor_of(k, call),
                         .v = tensor_of(v, call),
                         .bias = tensor_of(bias, call),
                         .scale = call.args.scale,
                         .out = tensor_of(out, call),
                         .dout = tensor_of(dout, call),
                         .dk = tensor_of(dk, call),
                         .dv = tensor_of(dv, call),
                         .dq = tensor_of(dq, call),
                         .lse = lse_of(buffers.lse, call)};
  // It only sizes a grid for each sequence, which need not span all the packed rows.
  head.out.sizes[2] = call.args.seq_q;
  return {head, lse_of(buffers.delta, call), packing_of(call, buffers), dropout_of(call, buffers),
          geometry_of(call)};
}

template <class... Leading>
HipError call_v2(void* function, const Release& release, const abi::Params1& params, void* stream,
                 Leading... leading) {
  const abi::Dropout& dropout = params.tail.dropout;
  const auto with = [&]<class... Counter>(Counter... counter) {
    using Function = typename abi::V2<Leading...>::template Forward<Counter...>;
    return reinterpret_cast<Function*>(function)(
        leading..., params.head.scale, params.head.lse, params.head.out, dropout.probability,
        dropout.seed, dropout.offset1, 0, {}, {}, {}, params.tail.geometry.causal_type != 0,
        counter..., stream, nullptr);
  };
  return release.takes_counter() ? with(params.tail.counter) : with();
}

HipError forward_v2(void* function, const AttentionCall& call, const abi::Params1& params,
                    void* stream) {
  const abi::ParamsHead& head = params.head;
  const auto with = [&](auto... between) {
    return call_v2(function, call.release, params, stream, head.q, head.k, head.v, between...);
  };
  if (!call.packed()) return with(head.bias);
  const auto [cu_q, cu_k, max_q, max_k] = head.packing;
  if (call.release.forward == ForwardEntry::kV2) return with(cu_q, cu_k, max_q, max_k, head.bias);
  return with(head.bias, cu_q, cu_k, max_q, max_k);
}

HipError backward_v2(void* function, const AttentionCall& call, const abi::BackwardParams1& params,
                     void* stream) {
  const abi::BackwardHead& head = params.head;
  const auto with = [&]<class... Leading>(Leading... leading) {
    return reinterpret_cast<typename abi::V2<Leading...>::Backward*>(function)(
        leading..., head.scale, head.out, head.dout, head.dq, head.dk, head.dv, head.dbias,
        head.lse, params.delta, params.dropout.probability, params.dropout.seed,
        params.dropout.offset1, 0, params.geometry.causal_type != 0, stream, nullptr);
  };
  if (!call.packed()) return with(head.q, head.k, head.v, head.bias);
  const auto [cu_q, cu_k, max_q, max_k] = params.packing;
  return with(head.q, head.k, head.v, cu_q, cu_k, max_q, max_k, head.bias);
}

abi::Tensor<2> tensor_at(const void* cookie) { return *static_cast<const abi::Tensor<2>*>(cookie); }

bool is_ordinary(const StridedTensor& operand, rocd_type type) {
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
  dense_ = require_symbol(library, name(abi::dense_symbol(install.release->forward)).c_str());
  packed_ = require_symbol(library, name(abi::packed_symbol(install.release->forward)).c_str());
  if (!install.exports_backward) return;
  const BackwardEntry entry = install.release->backward;
  dense_backward_ = require_symbol(library, name(abi::backward_symbol(entry, false)).c_str());
  packed_backward_ = require_symbol(library, name(abi::backward_symbol(entry, true)).c_str());
}

HipError EntryPoints::check_gpu() const { return check_gpu_ ? check_gpu_(nullptr) : hip::kSuccess; }

HipError EntryPoints::forward(const AttentionCall& call, const Buffers& buffers, bool triton_only,
                              void* stream) const {
  void* function = call.packed() ? packed_ : dense_;
  const abi::Params1 params = forward_params(call, buffers);
  auto* forward_v3 = reinterpret_cast<abi::V3*>(function);
  switch (call.release.forward) {
    case ForwardEntry::kV2:
    case ForwardEntry::kV2WithCounter:
      return forward_v2(function, call, params, stream);
    case ForwardEntry::kV3Params1:
      return forward_v3(&params, 1, stream, nullptr);
    case ForwardEntry::kV3Params3: {
      const abi::Params3 wider{params.head, bounds_of(buffers.starts_q, call),
                               params.head.packing.cu_seqlens_k, params.tail};
      return forward_v3(&wider, 3, stream, triton_only ? &abi::kTritonOnly : nullptr);
    }
  }
  return abi::kWrongLayout;
}

// Always with the three Triton kernels. Of the other backends, the fused kernel reads dout with the
// strides of out before 0.14, and the assembly kernels sum dq with atomics.
HipError EntryPoints::backward(const AttentionCall& call, const Buffers& buffers,
                               void* stream) const {
  void* function = call.packed() ? packed_backward_ : dense_backward_;
  const abi::BackwardParams1 params = backward_params(call, buffers);
  auto* backward_v3 = reinterpret_cast<abi::V3*>(function);
  switch (call.release.backward) {
    case BackwardEntry::kNone:
      break;
    case BackwardEntry::kV2:
      return backward_v2(function, call, params, stream);
    case BackwardEntry::kV3Params1:
      // It takes no options, and never chooses another backend.
      return backward_v3(&params, 1, stream, nullptr);
    case BackwardEntry::kV3Params3: {
      const abi::BackwardParams3 lazy{
          params.head, {&params.delta, tensor_at}, params.packing, params.dropout, params.geometry};
      return backward_v3(&lazy, 3, stream, &abi::kTritonOnly);
    }
    case BackwardEntry::kV3Params6: {
      const abi::BackwardParams6 eager{params.head,
                                       {.tensor = params.delta},
                                       params.packing,
                                       bounds_of(buffers.starts_q, call),
                                       params.packing.cu_seqlens_k,
                                       params.dropout,
                                       params.geometry};
      return backward_v3(&eager, 6, stream, &abi::kTritonOnly);
    }
  }
  return abi::kWrongLayout;
}

bool needs_triton_backend(const AttentionCall& call, std::string_view processor) {
  // There it may choose its FlyDSL kernels, which have faults that cannot be told from a call.
  if (processor == "gfx950" || processor == "gfx1201") return true;
  const auto ordinary = [&](const StridedTensor& operand) {
    return is_ordinary(operand, call.type);
  };
  return call.release.backends == Backends::kTriton || call.needs_backward() || call.packed() ||
         call.biased() || call.args.scale <= 0 ||
         !std::ranges::all_of(attention_operands(call.args), ordinary);
}

}  // namespace rocd::impl::aotriton
