// The small kernels around AITER's. Its forward fails on huge scores, and its backward leaves dq in
// f32, and dk and dv by query head. It has some of its own, whose arguments differ between
// releases.
#pragma once

#include "common/lse.hpp"
#include "providers/attention_common/fixup_grid.hpp"

namespace rocd::impl::aiter {

enum Fixup { kFinishRows, kReadyRows, kGatherGradients, kFinishQueries, kFinishKeys, kFixupCount };

// The suffix changes with Buffers, so that another version's code object is passed over.
inline constexpr const char* kFixupNames[kFixupCount] = {
    "aiter_finish_rows_v1", "aiter_ready_rows_v1", "aiter_gather_gradients_v1",
    "aiter_finish_queries_v1", "aiter_finish_keys_v1"};

inline constexpr int kColumnsPerThread = 8;

/// Each kernel's argument. Its grid is (rows, heads, sequences), and gather_gradients has a thread
/// for every kColumnsPerThread of a row.
struct Buffers {
  rocd_attention_problem problem;
  rocd_view lse, delta,
      dq;  ///< Dense f32, in the workspace. Forward has only `lse`, which may be the caller's.
  rocd_view dk, dv;  ///< By query head. They are the caller's own unless heads are grouped.
  LargeRows large;
  rocd_type type;
  bool is_causal;  ///< Of forward, and so from the bottom right.
};

}  // namespace rocd::impl::aiter
