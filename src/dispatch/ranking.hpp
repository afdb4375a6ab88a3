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

/// Whether `a` is tried before `b`. If so, `why` is told why `b` comes second.
bool precedes(const Candidate& a, const Candidate& b, rocd_op op, rocd_type type, Why why = {});

/// Whether the caller lets this provider serve.
bool is_permitted(const Candidate& candidate, const Request& request, Why why = {});

/// Whether the candidate computes this problem right.
bool is_capable(const Candidate& candidate, const Request& request, Why why = {});

}  // namespace rocd::impl
