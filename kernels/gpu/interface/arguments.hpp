// The one argument of each kernel, as the provider fills it in. Strides are in elements.
#pragma once

#include <rocm_dispatch/provider.h>

#include "common/lse.hpp"
#include "common/tiles.hpp"

namespace rocd::impl::gpu {

/// Leads every argument struct. HIP bounds a grid, so a larger one is launched in parts.
struct GridOrigin {
  uint32_t x, y, z;
  uint32_t reserved;
};

/// Attention counts rows and keys in 32 bits. Lengths stay below this, and it is an open window.
inline constexpr int32_t kLengthLimit = 1 << 30;

/// What a softmax over some of the keys has gathered: the largest logit or one a little below it,
/// and the sum of exp(logit - largest).
struct SoftmaxState {
  float largest, sum;
};

/// In the terms of common/dropout.hpp.
struct Dropout {
  uint32_t threshold;  ///< 0: none.
  float keep_scale;
};

inline constexpr uint32_t kWordKeys = 32;

/// A bit for each of so many keys, over a block of queries.
struct KeyBits {
  uint32_t seen;   ///< Neither the mask nor a bias of -inf hides it from some query.
  uint32_t plain;  ///< The mask shows it to every query, with a bias of 0.
};

/// A summary of the mask and the bias, which a pass makes in the workspace. Like them it counts
/// packed rows, and has stride 0 along a batch, heads or rows that both are broadcast over.
struct MaskMap {
  rocd_view words;     ///< KeyBits by (batch, KV head, block, word). Absent without either.
  uint32_t kv_heads;   ///< In `words`.
  uint32_t heads;      ///< The query heads that an entry covers, if they differ; else 1.
  int32_t rows, keys;  ///< In a sequence at most, or 1 if the mask and the bias broadcast.
  uint32_t row_shift;  ///< log2 of the rows in a block.
  uint32_t reserved;
};

inline constexpr uint32_t kMostUnevenSplits = 8;

/// A row is a (query, head) pair, and the heads that share a KV head are adjacent rows, so one pass
/// over K and V serves them all. The grid is (row tile and split and slice, group, sequence).
struct AttentionArguments {
  GridOrigin origin;
  int32_t group;  ///< Query heads in a tile: all of a KV head's, or with dropout one.
  uint32_t groups_per_kv_head;
  uint32_t row_tiles;
  uint32_t slices;  ///< Of V's columns, for a head that is wider than the kernel's.
  uint32_t splits;  ///< Of the keys, at most.
  /// If the first is not 0, tiles with more keys have more splits: so many have each.
  uint32_t tiles_with_split[kMostUnevenSplits];
  uint32_t tile_rows;
  uint32_t grid_x, head_shift;  ///< For interleave_heads.
  uint32_t reserved;
  int32_t window_left, window_right;
  rocd_type type;
  float inverse_softcap;  ///< The GPU's quick reciprocal would make a huge cap's 0.
  uint32_t is_latent;     ///< As in common/latent.hpp.
  Dropout dropout;
  /// When split: (sequence, head, query, split), and for `partial_out` (..., column), not yet
  /// divided by the sum.
  SoftmaxState* partial_states;
  float* partial_out;
  MaskMap map;
  rocd_attention_problem problem;
};

enum Side : uint32_t { kQueries, kKeys };
/// In the order of their workgroups, the longest first.
enum Gradient : uint32_t { kDk, kDv, kDq };

struct QueryStatistics {
  float lse;    ///< +inf, which makes the weights 0, for a large row or one with no key.
  float delta;  ///< out . dout, over Dropout::keep_scale.
};

/// Rows lie closer than this, which keeps a tile within 32 bits of its start.
inline constexpr uint32_t kRowBytesLimit = 1 << 24;

/// q, dout, k or v, with rows that are whole packs.
struct BackwardOperand {
  rocd_view bytes;   ///< Its strides are in bytes.
  rocd_view source;  ///< Present if `bytes` is a copy that setup makes, padded with zeros.
  uint32_t width;    ///< Of a row, in bytes.
  uint32_t reserved;
};

struct GradientOutput {
  rocd_view view;
  /// Present if dk or dv is summed in parts: dense f32, (sequence, KV head and part, key, column).
  rocd_view partial;
  int32_t columns;
  float factor;
  uint32_t first_workgroup;
  uint32_t tiles;
  uint32_t slices;  ///< Of the columns, for a head that is wider than the kernel's.
  uint32_t parts;   ///< Of the query heads that share a KV head.
  uint32_t heads;   ///< In each part but the last. For dq, 1.
  uint32_t reserved;
};

/// The grid is (gradient and tile and part and slice, KV head, sequence).
struct BackwardArguments {
  GridOrigin origin;
  uint32_t group;  ///< Query heads per KV head.
  int32_t window_left, window_right;
  rocd_type type;
  Dropout dropout;
  float inverse_softcap;
  uint32_t grid_x, head_shift;  ///< For interleave_heads.
  uint32_t reserved;
  MaskMap map;
  rocd_view statistics;  ///< QueryStatistics, shaped as lse.
  LargeRows large;
  BackwardOperand operands[2][2];  ///< By Side: q and dout, k and v.
  GradientOutput gradients[3];
  rocd_attention_problem problem;
};

/// Which way 16-byte loads can run through an operand.
enum class Layout : int32_t { kAlongDepth, kAlongRows, kScattered };

/// (batch 0, batch 1, row, depth). The rows of `a` are m, and those of `b` are n.
struct GemmOperand {
  rocd_view view;
  Layout layout;
  uint32_t reserved;
};

/// A block's scale is a factor, times an entry of the nested map if there is one. Plain scales are
/// described in the same terms, so that fetching either takes no branch.
struct Weights4Bit {
  rocd_packed_4bit packed;
  rocd_vector factors;      ///< f32, one for every 2^factor_shift values.
  rocd_vector map_indices;  ///< u8, one for every 2^block_shift values; any byte if not nested.
  uint32_t factor_shift, block_shift;
};

/// For GEMM and for 4-bit matmul, whose bias is `c`. The grid is (tile and split, batch 1, batch
/// 0).
struct GemmArguments {
  GridOrigin origin;
  int64_t m, n, k;
  int64_t split_depth;  ///< The share of k that one workgroup sums.
  uint32_t tiles_m, tiles_n;
  uint32_t splits;
  uint32_t inner_batch;
  uint32_t die_shift, reserved;  ///< For gather_on_die.
  rocd_type type;
  uint32_t has_f32_result;  ///< From 16-bit operands. `c` is f32 too.
  double alpha, beta;
  void* partial;  ///< When split: (batch, split, m, n), in the type of the sums.
  rocd_view c, out;
  GemmOperand a, b;
  Weights4Bit weights;  ///< Stands for `b` in 4-bit matmul, which still reads `b.layout`.
};

/// Views are indexed (batch 0, batch 1, row, column), and the rows of `to` are contiguous. The
/// workgroups along x share the packs of a matrix, and those along y the batches.
struct CopyArguments {
  GridOrigin origin;
  uint32_t grid_x, grid_y;
  uint32_t packs;  ///< In a row, with the last one, which may be short.
  uint32_t element_bytes;
  int64_t batch[2];
  int64_t rows, columns;
  rocd_view from, to;
};

/// Pairs of a row and one of its picks that have the same expert. Where no pair is, `count` is 0.
struct PairBlock {
  int32_t expert;
  uint32_t first, count;  ///< Of slots.
};

/// For every operation on checkpoints' weights. The passes come in this order: order_columns,
/// import_tiles, route_pairs, gather_rows.
struct WeightsArguments {
  GridOrigin origin;
  rocd_weight_matrix weights;
  TileLayout layout;
  char* tiles;  ///< Imported, or to be.
  /// Dense weights as the kernels read them: (expert, row), in bytes. Rows are whole octets.
  int64_t dense_strides[2];
  rocd_type type;

  // Of a product. A pair counts row * picks + pick.
  uint32_t pairs, picks;
  uint32_t block_height, column_tiles;
  uint32_t splits, split_depth;
  uint32_t depth;     ///< K, in whole octets.
  float* partial;     ///< When split: (split, pair, n).
  PairBlock* blocks;  ///< If pairs are grouped by expert.
  uint32_t* slots;    ///< Then the pair in each.
  rocd_view x;        ///< With contiguous rows of `depth`.
  rocd_view given_x;  ///< Present if `x` is a copy. With `copied_picks` 1, picks share a row.
  uint32_t copied_picks, reserved;
  rocd_view out, bias, experts;

  // Of a conversion, whose values are `out`.
  int64_t first_row, rows;
};

struct ConvertArguments {
  GridOrigin origin;
  Weights4Bit weights;
  int64_t shape[4];
  rocd_view values;
  rocd_type type;
  int32_t dense;  ///< Both the values and the packed bytes are contiguous.
};

}  // namespace rocd::impl::gpu
