// What each thread of backward's fix-up kernels does.
#pragma once

#include "common/large_rows.hpp"
#include "providers/aotriton/fixup_threads.hpp"

namespace rocd::impl::aotriton {

ROCD_PER_THREAD void copy_rows(const CopyRows& args, long thread, long head, long index) {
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

/// AOTriton gives a row no weights if its LSE is +inf.
ROCD_PER_THREAD void ready_rows(const Gradients& args, long row, long head, long index) {
  const FinishRows& forward = args.forward;
  if (row == 0)
    args.large.flags[index * args.problem.heads_k + head / forward.heads_per_kv_head] = 0;
  const Sequence sequence = sequence_of(forward, index);
  if (!sequence.sees_keys(row)) return;
  const float lse = load_element(forward.lse.data, ROCD_TYPE_F32,
                                 offset_of(forward.lse, index, head, sequence.start_q + row));
  forward.raw_lse[raw_lse_offset(forward, sequence, index, head, row)] =
      lse == -kInfinity || args.large.include(lse) ? kInfinity : lse / forward.to_natural_log;
}

/// AOTriton's dropout mask is not to be had here, so under it a large row's gradients are NaN.
struct UnknownMask {
  bool drops;

  ROCD_PER_THREAD float operator()(int, int, int) const { return drops ? __builtin_nanf("") : 1; }
};

ROCD_PER_THREAD LargeRowGradients<double, UnknownMask> large_rows(const Gradients& args,
                                                                  long index) {
  return {args.problem, args.forward.type, args.large, index, {args.problem.dropout != 0}};
}

ROCD_PER_THREAD void clear_row(const rocd_view& view, rocd_type type, long head, long row,
                               long columns) {
  for (long i = 0; i < columns; ++i) {
    store_element(view.data, type, head * view.stride[1] + row * view.stride[2] + i, 0);
  }
}

ROCD_PER_THREAD void finish_queries(const Gradients& args, long row, long head, long index) {
  const rocd_attention_problem& p = args.problem;
  const Sequence sequence = sequence_of(args.forward, index);
  if (sequence.sees_keys(row)) {
    large_rows(args, index).finish_query(static_cast<int>(head), static_cast<int>(row));
  } else if (row < sequence.rows) {
    clear_row(p.dq, args.forward.type, head, sequence.start_q + row, p.dim);
  }
}

ROCD_PER_THREAD void finish_keys(const Gradients& args, long key, long kv_head, long index) {
  const rocd_attention_problem& p = args.problem;
  const Sequence sequence = sequence_of(args.forward, index);
  if (sequence.has_rows()) {
    large_rows(args, index).finish_key(static_cast<int>(kv_head), static_cast<int>(key));
  } else if (key < sequence.keys) {
    clear_row(p.dk, args.forward.type, kv_head, sequence.start_k + key, p.dim);
    clear_row(p.dv, args.forward.type, kv_head, sequence.start_k + key, p.dim_v);
  }
}

}  // namespace rocd::impl::aotriton
