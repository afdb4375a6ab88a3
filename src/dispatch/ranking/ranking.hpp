// The choice of provider, as pure functions. Dispatch and explanations both go through them.
#pragma once

#include "dispatch/ranking/provider_rules.hpp"
#include "providers/provider.hpp"

namespace rocd::impl {

/// Everything about a call that bears on the choice.
struct Request {
  const Problem& problem;
  const ProviderRules& rules;
  const char* pinned = nullptr;  ///< The call's own choice of provider, which overrides `rules`.
  uint64_t dropout_mask_id = 0;  ///< The mask that a backward call must reproduce.
};

inline bool is_deterministic(const Problem& problem) {
  return (problem.features & ROCD_FEATURE_DETERMINISTIC) != 0;
}

/// Whether `a` is tried before `b`. If so, `why` is told why `b` comes second.
bool precedes(const Candidate& a, const Candidate& b, const Problem& problem, Why why = {});

/// Whether the caller lets this provider serve.
bool is_permitted(const Candidate& candidate, const Request& request, Why why = {});

/// Whether inspection found a kernel for this operation and type.
bool has_kernel(const Candidate& candidate, rocd_op op, rocd_type type, Why why = {});

/// Whether a candidate that has a kernel computes this problem right.
[[gnu::always_inline]] inline bool kernel_fits(const Candidate& candidate, const Request& request,
                                               Why why = {}) {
  if (const uint32_t lacking = request.problem.features & ~candidate.features) {
    return why.asked() && why.decline("feature", "it does not support {}", feature_names(lacking));
  }
  if (request.dropout_mask_id != 0 && request.dropout_mask_id != candidate.dropout_mask_id) {
    return why.asked() &&
           why.decline("dropout_mask", "it draws dropout mask {:#x}, but forward drew {:#x}",
                       candidate.dropout_mask_id, uint64_t{request.dropout_mask_id});
  }
  return candidate.supports(request.problem, why);
}

inline bool is_capable(const Candidate& candidate, const Request& request, Why why = {}) {
  return has_kernel(candidate, request.problem.op, request.problem.type, why) &&
         kernel_fits(candidate, request, why);
}

/// Whether serving this call commits the candidate to a backward call: nobody else draws its mask.
inline bool commits_to_backward(const Candidate& candidate, const Problem& problem) {
  return __builtin_expect(problem.features & ROCD_FEATURE_DROPOUT, 0) != 0 &&
         problem.op == ROCD_OP_ATTENTION_FORWARD &&
         (candidate.operations & ROCD_BIT(ROCD_OP_ATTENTION_BACKWARD)) != 0;
}

}  // namespace rocd::impl
