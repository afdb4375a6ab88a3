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
  const bool repeats_mask = __builtin_expect(call.dropout_mask_id != nullptr, 0) &&
                            call.problem.op != ROCD_OP_ATTENTION_FORWARD;
  return {call.problem, context.rules, call.options.provider,
          repeats_mask ? *call.dropout_mask_id : 0};
}

Served run_call(Context& context, const Call& call, void* stream);
Served prepare_call(Context& context, const Call& call, void* stream);

}  // namespace rocd::impl
