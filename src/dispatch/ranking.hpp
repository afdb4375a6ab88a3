// The choice of provider, as pure functions. Dispatch and explanations both go through them.
#pragma once

#include "dispatch/provider_rules.hpp"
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
bool precedes(const Candidate& a, const Candidate& b, rocd_op op, rocd_type type, Why why = {});

/// Whether the caller lets this provider serve.
bool is_permitted(const Candidate& candidate, const Request& request, Why why = {});

/// Whether the candidate computes this problem right.
[[gnu::always_inline]] inline bool is_capable(const Candidate& candidate, const Request& request,
                                              Why why = {}) {
  const Problem& problem = request.problem;
  if (candidate.rejection) return why.decline(*candidate.rejection);
  if ((candidate.operations & ROCD_BIT(problem.op)) == 0) {
    return why.asked() && why.decline("operation", "it has no {}", op_name(problem.op));
  }
  if ((candidate.types & ROCD_BIT(problem.type)) == 0) {
    return why.asked() &&
           why.decline("type", "it has no {} in {}", op_name(problem.op), type_name(problem.type));
  }
  if (const uint32_t lacking = problem.features & ~candidate.features) {
    return why.asked() && why.decline("feature", "it does not support {}", feature_names(lacking));
  }
  if (request.dropout_mask_id != 0 && request.dropout_mask_id != candidate.dropout_mask_id) {
    return why.decline("dropout_mask", "it draws dropout mask {:#x}, but forward drew {:#x}",
                       candidate.dropout_mask_id, request.dropout_mask_id);
  }
  return candidate.supports(problem, why);
}

/// Whether serving this call commits the candidate to a backward call: nobody else draws its mask.
inline bool commits_to_backward(const Candidate& candidate, const Problem& problem) {
  return (problem.features & ROCD_FEATURE_DROPOUT) != 0 &&
         problem.op == ROCD_OP_ATTENTION_FORWARD &&
         (candidate.operations & ROCD_BIT(ROCD_OP_ATTENTION_BACKWARD)) != 0;
}

}  // namespace rocd::impl
