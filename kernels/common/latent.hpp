#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd {

/// Whether v is the first columns of k, as in DeepSeek's latent attention. One read then serves
/// both.
constexpr bool is_latent(const rocd_attention_problem& problem) {
  bool same = problem.v.data == problem.k.data && problem.dim_v <= problem.dim;
  for (int axis = 0; axis < 4; ++axis) same &= problem.v.stride[axis] == problem.k.stride[axis];
  return same;
}

}  // namespace rocd
