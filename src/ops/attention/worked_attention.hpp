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
  bool has_large_rows = false;  ///< The lse of the first few queries is far below 0.
  int64_t page_size = 0;        ///< Forward only, and without bias or mask.
  float softcap = 0;
  float dropout = 0;  ///< Worked out with the built-in kernels' mask, for seed and offset 0.
  /// If not 0, a mask hides a run of this many keys, and others here and there.
  int64_t hidden_keys = 0;
  bool masks_keys_alone = false;  ///< The mask is one row.
  bool alibi = false;
  std::optional<rocd_type> kv_type;  ///< With it, v is scaled by kValueScale.
  bool is_latent = false;            ///< v is a view of k.

  static constexpr float kValueScale = 0.5;

  [[nodiscard]] Sequence total() const;
};

/// Each tensor is (head, packed row, column).
class WorkedAttention {
 public:
  WorkedAttention(Builder& builder, const AttentionShape& shape, bool backward);

  const Sequence total;
  Values q, k, v, bias, sinks, dout;
  Values mask;  ///< The same for every head.
  Values slopes;
  Values out, lse, dq, dk, dv, dsinks;

 private:
  struct Query {
    int64_t sequence, head, index;  ///< `index` counts within the sequence.
    int64_t row;                    ///< Of q.
    int64_t first_key, key_row;     ///< Its sequence's first: among the packed keys, and in k.
  };

  void draw_mask(Builder& builder);
  [[nodiscard]] int64_t past_diagonal(const Query& query, int64_t key) const;
  [[nodiscard]] double capped_score(const Query& query, int64_t key) const;
  [[nodiscard]] bool sees(const Query& query, int64_t key) const;
  [[nodiscard]] double kept(const Query& query, int64_t key) const;
  [[nodiscard]] Values attend(const Query& query);
  void differentiate(const Query& query, const Values& weights);

  const AttentionShape& shape_;
};

}  // namespace rocd::impl::known
