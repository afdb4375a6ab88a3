// What a workgroup of forward keeps in LDS about its rows, from its first load to its last store.
#pragma once

#include "gpu/attention/finish.hpp"

namespace rocd::impl::gpu {

template <class T, int kRows, bool kGeneral>
struct RowTable {
  int64_t offsets[kRows];  ///< In Q, and at the end in the output.
  union {
    Column<kGeneral> columns[kRows];
    struct {
      SoftmaxState states[kRows];
      float factors[kRows];
    } end;
  };

  /// Rows past the last stand for it, and are never written.
  ROCD_INLINE void describe(const AttentionArguments& arguments, const AttentionBlock& block) {
    if (thread_index() >= kRows) return;
    const rocd_attention_problem& problem = arguments.problem;
    const Sequence& sequence = block.sequence;
    const Row row = block.row(arguments, min(thread_index(), block.rows - 1));
    const Range seen = sequence.visible(arguments, row.query, row.query);
    offsets[thread_index()] = row.offset(problem.q, sequence);
    Column<kGeneral>& column = columns[thread_index()];
    column.first = seen.begin;
    column.count = max(0, min(seen.end, block.keys.end) - seen.begin);
    if constexpr (kGeneral) {
      const auto start = [&](const rocd_view& view) {
        return row.offset(view, sequence) + sequence.first_key * view.stride[3];
      };
      column.bias_offset = start(problem.bias);
      column.mask_offset = start(problem.mask);
      column.diagonal = row.query + Window::diagonal(problem, sequence.queries, sequence.keys);
      column.slope = alibi_slope(problem, sequence, row.head);
    }
  }

  /// Once `end.states` are there. `unboost` is what the weighted values must be multiplied by.
  ROCD_INLINE void finish(const AttentionArguments& arguments, const AttentionBlock& block,
                          float unboost) {
    const int index = thread_index();
    if (index >= block.rows) return;
    const Row row = block.row(arguments, index);
    const SoftmaxState state = end.states[index];
    if (arguments.splits > 1) {
      const int64_t partial = row.partial_index(arguments, block.sequence) + block.split;
      if (block.slice == 0) arguments.partial_states[partial] = state;
      offsets[index] = partial * arguments.problem.dim_v;
      end.factors[index] = unboost;
    } else {
      end.factors[index] =
          finish_softmax(arguments, block.sequence, row, state, block.slice == 0) * unboost;
      offsets[index] = row.offset(arguments.problem.out, block.sequence);
    }
  }

  /// What an Outlet gives.
  ROCD_INLINE void write(const AttentionArguments& arguments, int row, int column,
                         const float* sums) const {
    constexpr int kWidth = Outlet<T, 1>::kWidth;
    const rocd_attention_problem& problem = arguments.problem;
    const int count = static_cast<int>(problem.dim_v);
    if (arguments.splits > 1) {
      float* const partial = arguments.partial_out + offsets[row] + column;
      for (int i = 0; i < min(kWidth, count - column); ++i) partial[i] = sums[i] * end.factors[row];
      return;
    }
    store_normalised<kWidth>(static_cast<T*>(problem.out.data) + offsets[row],
                             problem.out.stride[3], column, count, sums, end.factors[row]);
  }
};

}  // namespace rocd::impl::gpu
