// What each thread of backward's fix-up kernels does.
#pragma once

#include "providers/aotriton/fixup_threads.hpp"

namespace rocd::impl::aotriton {

ROCD_FIXUP void copy_rows(const CopyRows& args, long thread, long head, long index) {
  const long threads_per_row = args.columns / kColumnsPerThread;
  long row = thread / threads_per_row;
  long end = args.rows;
  if (const auto* bounds = static_cast<const int*>(args.cu_seqlens.data)) {
    row += bounds[index * args.cu_seqlens.stride];
    end = bounds[(index + 1) * args.cu_seqlens.stride];
  }
  if (row >= end) return;

  const long first = thread % threads_per_row * kColumnsPerThread;
  for (long column = first; column < first + kColumnsPerThread; ++column) {
    const auto element = [&](const rocd_view& view) {
      const int64_t* stride = view.stride;
      const long at = index * stride[0] + head * stride[1] + row * stride[2] + column * stride[3];
      return static_cast<uint16_t*>(view.data) + at * (args.element_bytes / 2);
    };
    for (int half = 0; half < args.element_bytes / 2; ++half) {
      element(args.to)[half] = element(args.from)[half];
    }
  }
}

ROCD_FIXUP RedoneRow& redone_row(const Gradients& args, long index, long head, long row) {
  return args.redone_rows[(index * args.forward.heads + head) * args.forward.seq_q + row];
}

ROCD_FIXUP void start_redoing(const Gradients& args, long index, long head, long row) {
  const FinishRows& forward = args.forward;
  const long dout = offset_of(args.dout, index, head, row);
  // Most such rows are padding, on which no loss depends.
  bool matters = false;
  for (long i = 0; i < forward.dim_v; ++i) {
    matters |= load_element(args.dout, forward.type, dout + i) != 0;
  }
  if (!matters) return;
  const RowPart part = recompute(forward, index, head, row, 0);
  const long out = offset_of(forward.out, index, head, row);
  redone_row(args, index, head, row) = {
      part.highest_score, part.total_weight,
      dot(forward.type, args.dout, dout, forward.out, out, forward.dim_v)};
  args.redone_heads[index * forward.heads + head] = 1;
}

/// AOTriton gives a row no weights if its LSE is +inf.
ROCD_FIXUP void ready_rows(const Gradients& args, long row, long head, long index) {
  const FinishRows& forward = args.forward;
  const Sequence sequence = sequence_of(forward, index);
  if (!sequence.sees_keys(row)) return;
  const float lse = load_element(forward.lse, ROCD_TYPE_F32,
                                 offset_of(forward.lse, index, head, sequence.start_q + row));
  const bool keyless = lse == -kInfinity;
  const bool too_large = args.redone_rows && !keyless && __builtin_fabsf(lse) > kLargestUsableLse;
  forward.raw_lse[raw_lse_offset(forward, sequence, index, head, row)] =
      keyless || too_large ? kInfinity : lse / forward.to_natural_log;
  if (args.redone_rows) redone_row(args, index, head, row) = {};
  if (too_large) start_redoing(args, index, head, row);
}

/// A key's weight in a redone row, and the gradient of their unscaled product.
struct Pair {
  float weight, gradient;
};

ROCD_FIXUP Pair pair_of(const Gradients& args, long index, long head, long row, long key) {
  const FinishRows& forward = args.forward;
  const RedoneRow& redone = redone_row(args, index, head, row);
  const double below = score_of(forward, index, head, row, key) - redone.highest_score;
  const float weight = __builtin_expf(static_cast<float>(below)) / redone.total_weight;
  const float of_weight =
      dot(forward.type, args.dout, offset_of(args.dout, index, head, row), forward.v,
          offset_of(forward.v, index, head / forward.heads_per_kv_head, key), forward.dim_v);
  return {weight, weight * (of_weight - redone.delta) * forward.scale};
}

ROCD_FIXUP void add_columns(float (&sums)[kColumnsPerThread], float factor, const StridedRows& rows,
                            rocd_type type, long at) {
  for (int i = 0; i < kColumnsPerThread; ++i) sums[i] += factor * load_element(rows, type, at + i);
}

ROCD_FIXUP void finish_queries(const Gradients& args, long thread, long head, long index) {
  const FinishRows& forward = args.forward;
  const Sequence sequence = sequence_of(forward, index);
  const long row = thread / forward.threads_per_row;
  const long column = thread % forward.threads_per_row * kColumnsPerThread;
  if (row >= sequence.rows || column >= forward.dim) return;

  float dq[kColumnsPerThread] = {};
  if (sequence.sees_keys(row)) {
    if (!args.redone_rows || redone_row(args, index, head, row).total_weight == 0) return;
    for (long key = 0; key < sequence.keys; ++key) {
      add_columns(dq, pair_of(args, index, head, row, key).gradient, forward.k, forward.type,
                  offset_of(forward.k, index, head / forward.heads_per_kv_head, key) + column);
    }
  }
  store_columns(args.dq, forward.type,
                offset_of(args.dq, index, head, sequence.start_q + row) + column, dq);
}

ROCD_FIXUP void finish_keys(const Gradients& args, long thread, long kv_head, long index) {
  const FinishRows& forward = args.forward;
  const Sequence sequence = sequence_of(forward, index);
  const long key = thread / forward.threads_per_row;
  const long column = thread % forward.threads_per_row * kColumnsPerThread;
  if (key >= sequence.keys) return;
  const bool in_k = column < forward.dim, in_v = column < forward.dim_v;

  float dk[kColumnsPerThread] = {}, dv[kColumnsPerThread] = {};
  bool any_redone = false;
  for (long i = 0; args.redone_heads && i < forward.heads_per_kv_head; ++i) {
    const long head = kv_head * forward.heads_per_kv_head + i;
    if (args.redone_heads[index * forward.heads + head] == 0) continue;
    any_redone = true;
    for (long row = 0; row < sequence.rows; ++row) {
      if (redone_row(args, index, head, row).total_weight == 0) continue;
      const Pair pair = pair_of(args, index, head, row, key);
      const long query = offset_of(forward.q, index, head, row) + column;
      const long dout = offset_of(args.dout, index, head, row) + column;
      if (in_k) add_columns(dk, pair.gradient, forward.q, forward.type, query);
      if (in_v) add_columns(dv, pair.weight, args.dout, forward.type, dout);
    }
  }
  if (sequence.has_rows() && !any_redone) return;

  const auto finish = [&](const StridedRows& gradient, float (&values)[kColumnsPerThread]) {
    const long at = offset_of(gradient, index, kv_head, sequence.start_k + key) + column;
    if (any_redone) add_columns(values, 1, gradient, forward.type, at);
    store_columns(gradient, forward.type, at, values);
  };
  if (in_k) finish(args.dk, dk);
  if (in_v) finish(args.dv, dv);
}

}  // namespace rocd::impl::aotriton
