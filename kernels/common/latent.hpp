#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd {

constexpr bool share_strides(const rocd_view& a, const rocd_view& b) {
  return a.stride[0] == b.stride[0] && a.stride[1] == b.stride[1] && a.stride[2] == b.stride[2] &&
         a.stride[3] == b.stride[3];
}

/// Whether v is the first columns of k, as in DeepSeek's latent attention. One read then serves
/// both.
constexpr bool is_latent(const rocd_attention_problem& problem) {
  return problem.v.data == problem.k.data && problem.dim_v <= problem.dim &&
         share_strides(problem.k, problem.v);
}

/// What to plan by, since `rocd_prepare` and records have no addresses.
constexpr bool has_latent_layout(const rocd_attention_problem& problem) {
  return problem.dim_v < problem.dim && share_strides(problem.k, problem.v);
}

}  // namespace rocd
