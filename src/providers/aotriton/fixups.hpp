// The arguments of two small kernels that run around AOTriton's, shared by the host and the device.
// They do what depends on values that only the device can see.
#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd::impl::aotriton {

// The suffix changes with the structs below, so that another version's code object is passed over.
inline constexpr const char* kSelectRowsName = "aotriton_select_rows_v1";
inline constexpr const char* kFinishRowsName = "aotriton_finish_rows_v1";

inline constexpr int kFixupThreads = 256;
inline constexpr int kColumnsPerThread = 8;

struct StridedRows {
  void* data;
  long stride[3];  ///< By sequence, head and row, in elements.
};

/// For select_rows, with one thread a sequence.
///
/// AOTriton reads and writes out of bounds for a packed row that sees no key, so it is given only
/// the other rows. Those need not be adjacent, whereas one array gives it both the end of a
/// sequence and the start of the next. So the sequences are listed last to first, as (start, end)
/// pairs: the slot between two pairs then has no positive length, and AOTriton skips it.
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
/// writes the rows that AOTriton was not given, or in which the bias overflowed.
struct FinishRows {
  SelectRows packing;    ///< All zero for a dense problem.
  const float* raw_lse;  ///< As AOTriton wrote it; may be null.
  StridedRows lse, out, q, k, v, bias;
  rocd_type type;
  float scale;
  float to_natural_log;
  int lse_is_packed;
  int heads, heads_per_kv_head;
  int seq_q, seq_k, dim;
  int threads_per_row;  ///< One for every kColumnsPerThread if `out` may need writing, else 1.
};

}  // namespace rocd::impl::aotriton
