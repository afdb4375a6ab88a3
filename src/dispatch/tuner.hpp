// Times every provider and kernel variant that accepts a call.
#pragma once

#include "dispatch/context.hpp"
#include "ops/call.hpp"

namespace rocd::impl {

struct TuneOutcome {
  Tuning tuning;
  std::optional<Reason> not_stored;  ///< Why not, unless it was a dry run.
};

/// Unless it is a dry run, stores the result and has the context follow it.
TuneOutcome tune_call(Context& context, const Call& call, void* stream,
                      const rocd_tune_options& options);

}  // namespace rocd::impl
