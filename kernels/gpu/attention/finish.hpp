// The end of a row's softmax: in the main kernel, or in a pass of its own if the keys were split.
#pragma once

#include "gpu/attention/normalise.hpp"
#include "gpu/attention/rows.hpp"
#include "gpu/attention/softmax.hpp"

namespace rocd::impl::gpu {

/// Adds the sink, writes `lse` if asked to, and returns the factor for the row's weighted values.
ROCD_INLINE float finish_softmax(const AttentionArguments& arguments, const Sequence& sequence,
                                 Row row, SoftmaxState state, bool write_lse) {
  const rocd_attention_problem& problem = arguments.problem;
  float weight = 1.0f;
  if (problem.sinks.data) {
    const float sink = element<const float>(problem.sinks, row.head);
    const float base = softmax_base(largest(state.largest, sink));
    weight = exp2((state.largest - base) * kLog2E);
    state = {base, fma(state.sum, weight, exp2((sink - base) * kLog2E))};
  }
  if (write_lse && problem.lse.data) {
    static_cast<float*>(problem.lse.data)[row.offset(problem.lse, sequence)] =
        fma(log2(state.sum), kLn2, state.largest);
  }
  return state.sum == 0.0f ? 0.0f
                           : weight * problem.v_scale * arguments.dropout.keep_scale / state.sum;
}

/// Merges the splits of one row, in a fixed order. The grid is (query, head, sequence).
struct AttentionCombine {
  using Arguments = AttentionArguments;
  static constexpr int kThreads = kCombineThreads;

  struct Shared {
    float weights[kThreads];
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const rocd_attention_problem& problem = arguments.problem;
    const Index3 block = block_index(arguments.origin);
    const Sequence sequence(problem, block.z);
    const Row row = {static_cast<int>(block.x), static_cast<int>(block.y)};
    if (row.query >= sequence.queries) return;
    const int64_t first = row.partial_index(arguments, sequence);
    const uint32_t number = block.x * arguments.group + block.y % arguments.group;
    const uint32_t splits =
        splits_of(arguments, arguments.row_tiles - 1 - number / arguments.tile_rows);
    const SoftmaxState total = weigh(arguments.partial_states + first, splits, shared);
    const float factor = finish_softmax(arguments, sequence, row, total, thread_index() == 0);

    for (int64_t column = thread_index(); column < problem.dim_v; column += kThreads) {
      const float* values = arguments.partial_out + first * problem.dim_v + column;
      float sum = 0.0f;
#pragma unroll 8
      for (uint32_t split = 0; split < splits; ++split) {
        sum = fma(values[split * problem.dim_v], shared.weights[split], sum);
      }
      const int64_t at = row.offset(problem.out, sequence) + column * problem.out.stride[3];
      with_type(arguments.type, problem.out.data,
                [&]<class T>(T* out) { out[at] = narrow<T>(normalised(sum, factor)); });
    }
  }

 private:
  /// Every wave works out the total for itself. There are at most kThreads splits.
  static ROCD_INLINE SoftmaxState weigh(const SoftmaxState* states, uint32_t splits,
                                        Shared& shared) {
    SoftmaxState total = {-kInfinity, 0.0f};
    for (uint32_t split = lane_index(); split < splits; split += kWave) {
      total.largest = largest(total.largest, states[split].largest);
    }
    total.largest = largest_of_lanes<1>(total.largest);
    for (uint32_t split = lane_index(); split < splits; split += kWave) {
      const float weight = exp2((states[split].largest - softmax_base(total.largest)) * kLog2E);
      total.sum = fma(states[split].sum, weight, total.sum);
      if (thread_index() < kWave) shared.weights[split] = weight;
    }
    total.sum = sum_of_lanes<1>(total.sum);
    barrier();
    return total;
  }
};

}  // namespace rocd::impl::gpu
