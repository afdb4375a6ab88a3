// Random attention inputs, and what they give in float64.
#pragma once

#include "ops/known_call.hpp"

namespace rocd::impl::known {

struct Sequence {
  int64_t queries, keys;
};

struct AttentionShape {
  /// More than one are packed. The default ends inside a tile, where miscompiled masks have been
  /// seen to go wrong.
  std::vector<Sequence> sequences = {{48, 48}};
  int64_t heads_q = 2, heads_k = 2;
  int64_t dim = 64, dim_v = dim;
  rocd_causal causal = ROCD_CAUSAL_NONE;
  std::optional<int64_t> window_left, window_right;
  bool bias = false, lse = false, sinks = false;
  double first_bias = 0;  ///< If not 0, the whole bias of the first few queries.
  int64_t page_size = 0;  ///< Without bias.
  float softcap = 0;      ///< Forward only, as are pages and sinks.
  float dropout = 0;      ///< Worked out with the built-in kernels' mask, for seed and offset 0.

  [[nodiscard]] Sequence total() const;
};

/// Each tensor is (head, packed row, column).
class WorkedAttention {
 public:
  WorkedAttention(Builder& builder, const AttentionShape& shape, bool backward);

  const Sequence total;
  Values q, k, v, bias, sinks, dout;
  Values out, lse, dq, dk, dv;

 private:
  struct Query {
    int64_t sequence, head, index;  ///< `index` counts within the sequence.
    int64_t row;                    ///< Of q.
    int64_t first_key, key_row;     ///< Its sequence's first: among the packed keys, and in k.
  };

  [[nodiscard]] bool sees(const Query& query, int64_t key) const;
  [[nodiscard]] double kept(const Query& query, int64_t key) const;
  [[nodiscard]] Values attend(const Query& query);
  void differentiate(const Query& query, const Values& weights);

  const AttentionShape& shape_;
};

}  // namespace rocd::impl::known
