// Where attention's rows and keys are. Packing, paging, grouped heads and windows end here: the
// main loop sees only tables of offsets.
#pragma once

#include "gpu/wave.hpp"

namespace rocd::impl::gpu {

inline constexpr float kLog2E = 1.4426950408889634f;
inline constexpr float kLn2 = 0.6931471805599453f;

/// Empty if `end` is not above `begin`.
struct Range {
  int begin, end;
};

/// Position i of one side sees those from i + shift - before to i + shift + after of the other.
struct Window {
  int shift, before, after;
  int length;  ///< Of the other side.

  /// What any of these positions sees; with the two swapped, what all of them do.
  [[nodiscard]] ROCD_INLINE Range of(int first, int last) const {
    return {max(0, first + shift - before), min(length, last + shift + after + 1)};
  }
};

struct Sequence {
  uint32_t index;
  int first_query = 0, first_key = 0;  ///< Within packed operands.
  int queries, keys;

  ROCD_INLINE Sequence(const rocd_attention_problem& problem, uint32_t sequence)
      : index(sequence),
        queries(static_cast<int>(problem.seq_q)),
        keys(static_cast<int>(problem.seq_k)) {
    read_bounds(problem.cu_seqlens_q, first_query, queries);
    read_bounds(problem.cu_seqlens_k, first_key, keys);
    if (problem.seqlens_k.data) keys = within(read(problem.seqlens_k, index), keys);
  }

  [[nodiscard]] ROCD_INLINE int shift(const rocd_attention_problem& problem) const {
    return problem.bottom_right ? keys - queries : 0;
  }

  /// The keys that any of these queries sees.
  [[nodiscard]] ROCD_INLINE Range visible(const AttentionArguments& arguments, int first,
                                          int last) const {
    return Window{shift(arguments.problem), arguments.window_left, arguments.window_right, keys}.of(
        first, last);
  }

 private:
  static ROCD_INLINE int read(const rocd_vector& vector, int64_t at) {
    return uniform(element<const int32_t>(vector, at));
  }

  // A length beyond its declared bound must not reach past the workspace or the block table.
  static constexpr int within(int length, int bound) { return max(0, min(length, bound)); }

  ROCD_INLINE void read_bounds(const rocd_vector& starts, int& first, int& length) const {
    if (!starts.data) return;
    first = read(starts, index);
    length = within(read(starts, int64_t{index} + 1) - first, length);
  }
};

/// One (query, head) pair.
struct Row {
  int query, head;

  [[nodiscard]] ROCD_INLINE int64_t offset(const rocd_view& view, const Sequence& sequence) const {
    return offset_in(view, sequence.index, head, int64_t{sequence.first_query} + query);
  }

  /// Of its first split in the workspace.
  [[nodiscard]] ROCD_INLINE int64_t partial_index(const AttentionArguments& arguments,
                                                  const Sequence& sequence) const {
    const rocd_attention_problem& problem = arguments.problem;
    return ((sequence.index * problem.heads_q + head) * problem.seq_q + query) * arguments.splits;
  }
};

/// Stands in for the largest logit while there is none, since -inf - -inf is NaN.
ROCD_INLINE float softmax_base(float largest_logit) {
  return largest_logit == -kInfinity ? 0.0f : largest_logit;
}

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
  return state.sum == 0.0f ? 0.0f : weight * arguments.dropout.keep_scale / state.sum;
}

/// A row that sees no key is exactly 0, even if its zero weights have met a NaN in V.
ROCD_INLINE float normalised(float sum, float factor) {
  return factor == 0.0f ? 0.0f : sum * factor;
}

/// Writes kWidth sums from `column` on, as far as the row has columns.
template <int kWidth, class T>
ROCD_INLINE void store_normalised(T* row, int64_t stride, int column, int columns,
                                  const float* sums, float factor) {
  const int count = min(kWidth, columns - column);
  if (count == kWidth && stride == 1) {
    float scaled[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) scaled[i] = normalised(sums[i], factor);
    return store_narrowed<kWidth>(row + column, scaled);
  }
  for (int i = 0; i < count; ++i)
    row[(column + i) * stride] = narrow<T>(normalised(sums[i], factor));
}

/// A workgroup's share of the problem.
struct AttentionBlock {
  Sequence sequence;
  uint32_t first_head, kv_head, slice, split;
  int first_row, rows;  ///< No rows, if the sequence is shorter than the longest.
  Range keys;

  ROCD_INLINE AttentionBlock(const AttentionArguments& arguments, Index3 block,
                             AttentionShape shape)
      : sequence(arguments.problem, block.z),
        first_head(block.y * arguments.group),
        kv_head(shape.dropout ? uniform(block.y / arguments.groups_per_kv_head) : block.y) {
    const uint32_t slices = shape.any_head ? arguments.slices : 1;
    split = uniform(block.x % arguments.splits);
    const uint32_t rest = uniform(block.x / arguments.splits);
    slice = uniform(rest % slices);
    // Under a causal mask the last rows have the most keys, so they start first.
    first_row = static_cast<int>(arguments.row_tiles - 1 - uniform(rest / slices)) * shape.rows();
    rows = min(shape.rows(), sequence.queries * arguments.group - first_row);

    // The split follows the lengths on the device, so a captured graph stays balanced as they grow.
    const Range all = visible(arguments, 0, max(rows, 1) - 1);
    const uint32_t count = max(0, all.end - all.begin);
    const uint32_t tiles = (count + shape.keys - 1) / shape.keys;
    const int share =
        static_cast<int>(uniform((tiles + arguments.splits - 1) / arguments.splits)) * shape.keys;
    keys.begin = all.begin + static_cast<int>(split) * share;
    keys.end = keys.begin + min(share, static_cast<int>(count) - static_cast<int>(split) * share);
  }

  [[nodiscard]] ROCD_INLINE Row row(const AttentionArguments& arguments, int index) const {
    const uint32_t group = arguments.group;
    const uint32_t number = first_row + index;
    return {static_cast<int>(number / group), static_cast<int>(first_head + number % group)};
  }

  /// The keys that any of these rows sees. All lanes must pass the same rows.
  [[nodiscard]] ROCD_INLINE Range visible(const AttentionArguments& arguments, int first,
                                          int last) const {
    return sequence.visible(arguments, uniform(row(arguments, first).query),
                            uniform(row(arguments, last).query));
  }
};

/// Finds one key of each tile. Keys past the block's range stand for its last one, so that what
/// lies beyond is never read. The page is looked up a tile ahead, to hide that load.
class KeyFinder {
 public:
  ROCD_INLINE KeyFinder(const rocd_attention_problem& problem, const AttentionBlock& block)
      : problem_(problem), block_(block), page_(static_cast<int>(block.sequence.index)) {}

  ROCD_INLINE void seek(int key) {
    row_ = block_.sequence.first_key + min(key, block_.keys.end - 1);
    const rocd_view& table = problem_.block_table;
    if (!table.data) return;
    const auto page_size = static_cast<uint32_t>(problem_.rows_k);
    page_ = static_cast<const int32_t*>(
        table.data)[offset_in(table, block_.sequence.index, row_ / page_size, 0)];
    row_ %= page_size;
  }

  [[nodiscard]] ROCD_INLINE int64_t offset(const rocd_view& view) const {
    return offset_in(view, page_, block_.kv_head, row_);
  }

 private:
  const rocd_attention_problem& problem_;
  const AttentionBlock& block_;
  uint32_t page_;  ///< The sequence, if there are no pages.
  uint32_t row_ = 0;
};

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
    const SoftmaxState total = weigh(arguments.partial_states + first, arguments.splits, shared);
    const float factor = finish_softmax(arguments, sequence, row, total, thread_index() == 0);

    for (int64_t column = thread_index(); column < problem.dim_v; column += kThreads) {
      const float* values = arguments.partial_out + first * problem.dim_v + column;
      float sum = 0.0f;
#pragma unroll 8
      for (uint32_t split = 0; split < arguments.splits; ++split) {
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
