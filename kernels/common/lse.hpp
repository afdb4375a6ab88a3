// How far attention backward on a GPU can trust the forward pass's log-sum-exp.
#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd {

/// Backward recovers a row's weights as exp(logit - lse). Beyond this magnitude, f32's rounding of
/// both shows in them, and in the end makes them overflow. A row gets there by large scores, or by
/// a bias that masks every key with a large finite value, such as -1e9.
constexpr float largest_usable_lse(rocd_type type) { return type == ROCD_TYPE_F32 ? 1024 : 4096; }

/// The softmax of a row beyond that, which large_rows.hpp works out again.
struct LargeRow {
  double highest;  ///< Of its logits.
  float total;     ///< Of exp(logit - highest). 0 if the row adds nothing to any gradient.
  float delta;     ///< The mean of the weights' gradients.
};

/// In the workspace.
struct LargeRows {
  LargeRow* rows;  ///< Dense, and shaped as lse.
  int32_t* flags;  ///< By sequence and KV head: whether it has such a row. They start as zeros.
  float limit;     ///< On the magnitude of lse.
  uint32_t reserved;

  [[nodiscard]] constexpr bool include(float lse) const {
    return (lse > limit || lse < -limit) && lse != -__builtin_huge_valf();
  }
};

}  // namespace rocd
