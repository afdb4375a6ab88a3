#include "providers/aotriton/fixup_kernels.hpp"

#include <algorithm>
#include <numbers>

#include "common/arithmetic.hpp"

namespace rocd::impl::aotriton {
namespace {

SelectRows selection_of(const AttentionCall& call, const Buffers& buffers) {
  if (!call.packed()) return {};
  const rocd_attention_problem& args = call.args;
  return {.cu_seqlens_q = static_cast<const int*>(args.cu_seqlens_q.data),
          .cu_seqlens_k = static_cast<const int*>(args.cu_seqlens_k.data),
          .stride_q = args.cu_seqlens_q.stride,
          .stride_k = args.cu_seqlens_k.stride,
          .bounds_q = buffers.bounds_q,
          .bounds_k = buffers.bounds_k,
          .starts_q = buffers.starts_q,
          .sequences = static_cast<int>(args.batch),
          .total_rows = static_cast<int>(args.rows_q),
          .window_left = static_cast<int>(call.mask.left),
          .bottom_right = call.mask.kind == Mask::kBottomRight};
}

StridedRows rows_of(const rocd_view& view) {
  return {view.data, {view.stride[0], view.stride[1], view.stride[2]}};
}

FinishRows finish_of(const AttentionCall& call, const Buffers& buffers) {
  const rocd_attention_problem& args = call.args;
  return {.packing = selection_of(call, buffers),
          .raw_lse = buffers.lse,
          .lse = rows_of(args.lse),
          .out = rows_of(args.out),
          .q = rows_of(args.q),
          .k = rows_of(args.k),
          .v = rows_of(args.v),
          .bias = rows_of(args.bias),
          .type = call.type,
          .scale = args.scale,
          .to_natural_log = call.release.lse_base == LogBase::kTwo ? std::numbers::ln2_v<float> : 1,
          .lse_is_packed = call.packs_lse(),
          .heads = static_cast<int>(args.heads_q),
          .heads_per_kv_head = static_cast<int>(args.heads_q / args.heads_k),
          .seq_q = static_cast<int>(args.seq_q),
          .seq_k = static_cast<int>(args.seq_k),
          .dim = static_cast<int>(args.dim),
          .dim_v = static_cast<int>(args.dim_v),
          .threads_per_row =
              call.may_leave_rows() ? static_cast<int>(args.dim_v / kColumnsPerThread) : 1};
}

Gradients gradients_of(const AttentionCall& call, const Buffers& buffers) {
  const auto& [dout, dq, dk, dv] = buffers.gradients;
  Gradients gradients{finish_of(call, buffers), buffers.large, call.args};
  gradients.problem.dout = dout.view;
  gradients.problem.dq = dq.view;
  gradients.problem.dk = dk.view;
  gradients.problem.dv = dv.view;
  return gradients;
}

}  // namespace

FixupKernels::FixupKernels(const Hip& hip, const std::string& path)
    : hip_(hip), module_(hip, path, kFixupNames) {}

void FixupKernels::copy_if_staged(const AttentionCall& call, const Buffers& buffers, Gradient which,
                                  void* stream) const {
  const rocd_attention_problem& args = call.args;
  const StridedTensor callers = attention_gradients(call.args)[which];
  if (!call.stages(callers)) return;
  const bool by_key = which == kDk || which == kDv;
  CopyRows copy{.from = buffers.gradients[which].view,
                .to = callers.view,
                .cu_seqlens = by_key ? args.cu_seqlens_k : args.cu_seqlens_q,
                .rows = static_cast<int>(by_key ? args.seq_k : args.seq_q),
                .columns = static_cast<int>(callers.shape[3]),
                .element_bytes = static_cast<int>(type_bytes(call.type))};
  if (which == kDout) std::swap(copy.from, copy.to);
  module_.launch(kCopyRows, copy,
                 {copy.rows * callers.shape[3] / kColumnsPerThread, callers.shape[1], args.batch},
                 stream);
}

void FixupKernels::stage(const StagedMask& mask, void* stream) const {
  const Staging& staging = mask.staging;
  const rocd_attention_problem& args = mask.problem.as.attention;
  hip_.check(hip_.hipMemsetAsync(staging.seen.data, 0, mask.seen_bytes, stream),
             "stage a mask for AOTriton");
  module_.launch(
      kMaskToBias, staging,
      {staging.keys, staging.heads * ceil_div(staging.rows, kMaskRowsPerThread), staging.batch},
      stream);
  module_.launch(
      kCopySeenKeys, staging,
      {args.seq_k * (args.dim + args.dim_v) / kColumnsPerThread, args.heads_k, args.batch}, stream);
}

void FixupKernels::before(const AttentionCall& call, const Buffers& buffers, void* stream) const {
  const rocd_attention_problem& args = call.args;
  if (call.drops()) {
    module_.launch(kSeedDropout,
                   SeedDropout{buffers.philox, args.dropout_seed, args.dropout_offset,
                               args.dropout_device_offset},
                   {1, 1, 1}, stream);
  }
  if (call.packed())
    module_.launch(kSelectRows, selection_of(call, buffers), {args.batch, 1, 1}, stream);
  if (!call.backward) return;

  copy_if_staged(call, buffers, kDout, stream);
  module_.launch(kReadyRows, gradients_of(call, buffers), {args.seq_q, args.heads_q, args.batch},
                 stream);
}

void FixupKernels::after(const AttentionCall& call, const Buffers& buffers, void* stream) const {
  const rocd_attention_problem& args = call.args;
  if (!call.backward) {
    if (!call.converts_rows()) return;
    const FinishRows finish = finish_of(call, buffers);
    return module_.launch(kFinishRows, finish,
                          {args.seq_q * finish.threads_per_row, args.heads_q, args.batch}, stream);
  }

  const Gradients gradients = gradients_of(call, buffers);
  module_.launch(kFinishQueries, gradients, {args.seq_q, args.heads_q, args.batch}, stream);
  module_.launch(kFinishKeys, gradients, {args.seq_k, args.heads_k, args.batch}, stream);
  for (const Gradient which : {kDq, kDk, kDv}) copy_if_staged(call, buffers, which, stream);
}

}  // namespace rocd::impl::aotriton
