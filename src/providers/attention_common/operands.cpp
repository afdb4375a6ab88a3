#include "providers/attention_common/operands.hpp"

namespace rocd::impl {

std::array<StridedTensor, 5> attention_operands(const rocd_attention_problem& args) {
  const int64_t batch = args.cu_seqlens_q.data != nullptr ? 1 : args.batch;
  return {{{"q", args.q, {batch, args.heads_q, args.rows_q, args.dim}},
           {"k", args.k, {batch, args.heads_k, args.rows_k, args.dim}},
           {"v", args.v, {batch, args.heads_k, args.rows_k, args.dim_v}},
           {"out", args.out, {batch, args.heads_q, args.rows_q, args.dim_v}},
           {"bias", args.bias, {batch, args.heads_q, args.rows_q, args.rows_k}}}};
}

std::array<StridedTensor, 4> attention_gradients(const rocd_attention_problem& args) {
  const auto [q, k, v, out, bias] = attention_operands(args);
  return {{{"dout", args.dout, out.shape},
           {"dq", args.dq, q.shape},
           {"dk", args.dk, k.shape},
           {"dv", args.dv, v.shape}}};
}

bool lse_is_dense(const rocd_attention_problem& args) {
  const int64_t* stride = args.lse.stride;
  const bool has_batch = args.batch > 1 && args.cu_seqlens_q.data == nullptr;
  return (args.rows_q == 1 || stride[2] == 1) && (args.heads_q == 1 || stride[1] == args.rows_q) &&
         (!has_batch || stride[0] == args.heads_q * args.rows_q);
}

bool has_aligned_rows(const StridedTensor& operand, int64_t stride_multiple, Why why) {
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
    if (view.stride[axis] % stride_multiple == 0) continue;
    return why.decline("layout", "{} has stride {} in dimension {}, not a multiple of {}",
                       operand.name, view.stride[axis], axis, stride_multiple);
  }
  return true;
}

}  // namespace rocd::impl
