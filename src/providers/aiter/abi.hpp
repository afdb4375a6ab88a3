// The arguments of AITER's kernels. Strides are in bytes.
#pragma once

#include <cstdint>

namespace rocd::impl::aiter::abi {

/// Every argument begins one.
template <class T>
struct alignas(16) Slot {
  T value;
};

using Pointer = Slot<const void*>;
using Number = Slot<uint32_t>;

struct RowsFirst {
  Number row, head, batch;
};

struct RowsLast {
  Number head, batch, row;
};

struct ForwardArguments {
  Pointer out, q, k, v, lse;
  Slot<float> scale;
  Number queries;
  Number q_row, q_tile, q_head, q_batch;
  Number group;
  RowsFirst k_strides;
  Number option;
  Number writes_lse;
  Number keys, dim, dim_v, heads;
  RowsFirst v_strides, out_strides;
  Pointer lengths_q, lengths_k;  ///< Cumulative.
  Number lse_head;
  Pointer starts_q, starts_k;
  Number fp8[9];
};

struct BackwardArguments {
  Pointer dq, dk, dv, q, k, v, dout, lse, delta;
  Slot<float> scale, log2_e;
  Number queries;
  Number k_tile;
  RowsLast q_strides;
  Number group;
  RowsLast k_strides;
  Number dk_row;
  Number keys, dim, dim_v, heads;
  RowsLast v_strides, dout_strides;
  Number dk_head, dk_batch;
  RowsLast dv_strides;
  Number lse_head;
  Pointer lengths_q, lengths_k, starts_q, starts_k;
  Number longest_queries;
  Number window[2];
};

static_assert(sizeof(ForwardArguments) == 656 && sizeof(BackwardArguments) == 704);

}  // namespace rocd::impl::aiter::abi
