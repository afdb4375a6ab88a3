// AOTriton takes no boolean mask. It gets a bias of 0 and -inf instead, and copies of k and v with
// zeros at the keys that no query sees, since it would let their NaNs through.
#pragma once

#include "ops/problem.hpp"
#include "providers/aotriton/fixups.hpp"
#include "support/reason.hpp"

namespace rocd::impl::aotriton {

struct StagedMask {
  /// The copies take the first `bytes` of `workspace`, which may be null.
  StagedMask(const Problem& given, void* workspace);

  Problem problem;  ///< As AOTriton gets it: the given one, if that has no mask.
  uint64_t bytes = 0;
  Staging staging{};  ///< For the kernels that make the copies.
  uint64_t seen_bytes = 0;
};

bool can_stage_mask(const rocd_attention_problem& args, Why why);

/// Whether the copies are small beside the work, and the mask has no tiles to skip but padding.
bool is_worth_staging(const rocd_attention_problem& args);

}  // namespace rocd::impl::aotriton
