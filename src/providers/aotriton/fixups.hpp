// The arguments of the small kernels that run around AOTriton's, shared by the host and the device.
// They do what depends on values that only the device can see.
#pragma once

#include <rocm_dispatch/provider.h>

#include "common/lse.hpp"
#include "providers/attention_common/fixup_grid.hpp"

namespace rocd::impl::aotriton {

enum Fixup {
  kSeedDropout,
  kSelectRows,
  kFinishRows,
  kCopyRows,
  kReadyRows,
  kFinishQueries,
  kFinishKeys,
  kMaskToBias,
  kCopySeenKeys,
  kFixupCount
};

// The suffix changes with the structs below, so that another version's code object is passed over.
inline constexpr const char* kFixupNames[kFixupCount] = {
    "aotriton_seed_dropout_v4", "aotriton_select_rows_v4",  "aotriton_finish_rows_v4",
    "aotriton_copy_rows_v4",    "aotriton_ready_rows_v4",   "aotriton_finish_queries_v4",
    "aotriton_finish_keys_v4",  "aotriton_mask_to_bias_v4", "aotriton_copy_seen_keys_v4"};

inline constexpr int kColumnsPerThread = 8;
inline constexpr int kMaskRowsPerThread = 32;

struct StridedRows {
  void* data;
  long stride[3];  ///< By sequence, head and row, in elements.
};

/// AOTriton reads these from device memory.
struct Philox {
  uint64_t seed, counter;
};

/// For seed_dropout. Unlike a copy from the host, a kernel's arguments are kept by a graph.
struct SeedDropout {
  Philox* to;
  uint64_t seed, offset;
  const uint64_t* device_offset;
};

/// For select_rows, with one thread a sequence.
///
/// AOTriton reads and writes out of bounds for a packed row that sees no key, so it is given only
/// the other rows. Those need not be adjacent, whereas one array gives it both the end of a
/// sequence and the start of the next. So the sequences are listed last to first, as (start, end)
/// pairs: the slot between two pairs then has no positive length, and AOTriton skips it. A
/// sequence that is left with no rows is given no keys, for which backward has the same fault.
struct SelectRows {
  const int* cu_seqlens_q;
  const int* cu_seqlens_k;
  long stride_q, stride_k;
  int* bounds_q;
  int* bounds_k;
  int* starts_q;  ///< bounds_q again, but ending in `total_rows`, which is the pitch of packed LSE.
  int sequences;
  int total_rows;
  int window_left;   ///< Of a top-left mask; no less than the longest sequence if there is none.
  int bottom_right;  ///< Whether the mask is bottom-right causal.
};

/// For finish_rows, on a grid of (rows * threads_per_row, heads, sequences). It converts LSE, and
/// writes the rows that AOTriton was not given, or that a large bias spoiled.
struct FinishRows {
  SelectRows packing;  ///< All zero for a dense problem.
  float* raw_lse;      ///< In AOTriton's layout and base; may be null.
  StridedRows lse, out, q, k, v, bias;
  rocd_type type;
  float scale;
  float to_natural_log;
  int lse_is_packed;
  int heads, heads_per_kv_head;
  int seq_q, seq_k, dim, dim_v;
  int threads_per_row;  ///< One for every kColumnsPerThread if `out` may need writing, else 1.
};

/// For copy_rows, on a grid of (rows * columns / kColumnsPerThread, heads, sequences).
struct CopyRows {
  rocd_view from, to;
  rocd_vector cu_seqlens;  ///< Absent if every sequence has `rows` rows.
  int rows, columns;
  int element_bytes;
};

/// For mask_to_bias, and then copy_seen_keys.
struct Staging {
  rocd_view mask, bias;
  rocd_view seen;                 ///< Bytes, by (sequence, KV head, 0, key).
  rocd_view given[2], copies[2];  ///< Of k and v.
  rocd_type type;
  int batch, heads, rows, keys;  ///< Of the mask.
  int heads_per_kv_head;
  int columns[2];
};

/// For backward's kernels, with a thread for each row. ready_rows converts LSE. finish_queries and
/// finish_keys then supply the gradients of what AOTriton was not given.
struct Gradients {
  FinishRows forward;
  LargeRows large;
  rocd_attention_problem problem;  ///< With the gradients where AOTriton has them.
};

}  // namespace rocd::impl::aotriton
