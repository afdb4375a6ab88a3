// A call's tensors with their shapes, and the layout that vendors' kernels assume.
#pragma once

#include <rocm_dispatch/provider.h>

#include <array>

#include "support/reason.hpp"

namespace rocd::impl {

struct StridedTensor {
  const char* name;
  rocd_view view;
  std::array<int64_t, 4> shape;
};

/// q, k, v, out and bias, the last of which may be absent.
std::array<StridedTensor, 5> attention_operands(const rocd_attention_problem& args);

/// dout, dq, dk and dv. They are absent in forward.
std::array<StridedTensor, 4> attention_gradients(const rocd_attention_problem& args);

bool lse_is_dense(const rocd_attention_problem& args);

inline bool is_aligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

/// Whether it is aligned, and its rows are dense. An absent operand's are.
bool has_aligned_rows(const StridedTensor& operand, int64_t stride_multiple, Why why = {});

}  // namespace rocd::impl
