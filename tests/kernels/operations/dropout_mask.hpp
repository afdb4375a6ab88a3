// Finds out which weights a provider drops, since each draws a mask of its own.
#pragma once

#include "kernels/operations/attention_trial.hpp"

namespace rocd::suite {

struct DropoutMask {
  /// 1 or 0 by (sequence, head, query, key), each as long as the longest sequence has it.
  Bytes kept;
  int64_t heads = 0, queries = 0, keys = 0;

  /// Absent if the mask is empty.
  [[nodiscard]] reference::View view() const {
    return {kept.empty() ? nullptr : kept.data(),
            Type::u8,
            {heads * queries * keys, queries * keys, keys, 1}};
  }
};

/// Runs forward with the sequences of `spec`, equal scores and an identity for v, so that `out`
/// shows the weights. That fills in `dropout.mask_id`.
DropoutMask observe_mask(const AttentionSpec& spec, rocd_dropout& dropout, const Context& context,
                         rocd_device device, const CallOptions& options);

}  // namespace rocd::suite
