// One sequence of attention: where it lies, how long it is, and which keys its queries see.
#pragma once

#include "gpu/core/wave.hpp"

namespace rocd::impl::gpu {

/// Empty if `end` is not above `begin`.
struct Range {
  int begin, end;
};

/// Position i of one side sees those from i + shift - before to i + shift + after of the other.
struct Window {
  int shift, before, after;
  int length;  ///< Of the other side.

  /// From a query's position to that of the key on its diagonal.
  static ROCD_INLINE int diagonal(const rocd_attention_problem& problem, int queries, int keys) {
    return problem.bottom_right ? keys - queries : 0;
  }

  /// That of a sequence's queries, from the arguments of forward or of backward.
  template <class Arguments>
  static ROCD_INLINE Window of_queries(const Arguments& arguments, int queries, int keys) {
    return {diagonal(arguments.problem, queries, keys), arguments.window_left,
            arguments.window_right, keys};
  }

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

  /// The keys that any of these queries sees.
  [[nodiscard]] ROCD_INLINE Range visible(const AttentionArguments& arguments, int first,
                                          int last) const {
    return Window::of_queries(arguments, queries, keys).of(first, last);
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

}  // namespace rocd::impl::gpu
