#pragma once

#include <memory>
#include <optional>

#include "kernels/operations/trial.hpp"

namespace rocd::suite {

enum class Bias {
  none,
  values,
  blocks,   ///< 0 or -inf, as Mask::documents.
  hiding,   ///< Also -inf, here and there and over whole rows.
  swamping  ///< Some rows are wholly one huge negative value, as padding is in many models.
};

/// Keys that it hides from all of their sequence's queries hold NaN.
enum class Mask {
  none,
  padding,    ///< By sequence and key: some keys at either end, and a few between.
  documents,  ///< By query and key: blocks along the diagonal, and keys that belong to none.
  scattered   ///< By head too: here and there, and over whole rows and columns.
};

struct AttentionSpec {
  Type type = Type::f16;
  int64_t batch = 1, heads_q = 1, heads_k = 1, seq_q = 16, seq_k = 16, dim = 64;
  std::optional<int64_t> dim_v;
  std::optional<float> scale;
  rocd_causal causal = ROCD_CAUSAL_NONE;
  std::optional<int64_t> window_left, window_right;
  Bias bias = Bias::none;
  /// Each sequence's length, in place of `seq_q` and `seq_k`. Such queries are packed. Such keys
  /// are packed too, unless they are `cached`: `seq_k` rows each or, given a size, in pages.
  Shape lengths_q, lengths_k;
  bool cached = false;
  int64_t page_size = 0;
  float softcap = 0;
  bool sinks = false;
  bool lse = true;
  double q_factor = 1;
  Layout layout = Layout::dense;  ///< If wild, so are the bias's shape and type.
  std::optional<Layout> layout_v;
  float dropout = 0;
  bool backward = false;
  Mask mask = Mask::none;
  bool alibi = false;
  rocd_causal align = ROCD_CAUSAL_NONE;
  std::optional<Type> kv_type;
  std::optional<float> k_scale, v_scale;
  bool latent = false;  ///< v is the first columns of k.
  double sink_offset = 0;
};

int64_t longest_queries(const AttentionSpec& spec);
int64_t longest_keys(const AttentionSpec& spec);

std::unique_ptr<Trial> make_trial(const AttentionSpec& spec, uint64_t seed);

}  // namespace rocd::suite
