// Gives a call to the first candidate that accepts it, and to the next if that one backs out.
#pragma once

#include "dispatch/context.hpp"
#include "ops/call.hpp"

namespace rocd::impl {

struct Served {
  const char* provider = "";
  uint64_t workspace_bytes = 0;
};

inline Request request_for(const Context& context, const Call& call) {
  const bool repeats_mask = call.dropout != nullptr && call.problem.op != ROCD_OP_ATTENTION_FORWARD;
  return {call.problem, context.rules, call.options.provider,
          repeats_mask ? call.dropout->mask_id : 0};
}

Served run_call(Context& context, const Call& call, void* stream);
Served prepare_call(Context& context, const Call& call, void* stream);

/// Tests and loads a candidate before it first serves `op`. The device must be current. Throws
/// Declined.
Kernels& admit(Context& context, DeviceState& state, Entry& entry, rocd_op op);

/// For the request's operation, and for a backward call that it would commit the candidate to.
Kernels& admit_for(Context& context, DeviceState& state, Entry& entry, const Request& request);

/// Throws ROCD_INVALID_ARGUMENT unless a provider of this name is built in or found.
void require_known_provider(Context& context, std::string_view name);
void require_known_forced_providers(Context& context, const Call& call);

/// The built-in providers, and the plug-ins found for any device.
std::vector<std::string> provider_names(Context& context);

}  // namespace rocd::impl
