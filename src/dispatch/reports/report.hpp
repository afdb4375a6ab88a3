// The JSON of rocd_explain, rocd_tune, rocd_describe and rocd_check, as in docs/command-line.md.
#pragma once

#include <string>

#include "dispatch/context.hpp"
#include "dispatch/tuner.hpp"
#include "ops/call.hpp"

namespace rocd::impl {

std::string explain_call(Context& context, const Call& call);
std::string report_tuning(Context& context, const Call& call, const TuneOutcome& outcome);
std::string describe_machine(Context& context, uint32_t flags);

/// A null `device` or `provider` means all.
std::string check_providers(Context& context, const rocd_device* device, const char* provider);

/// Holds no library code, no serial numbers and no variables but those quoted in findings. The
/// home directory is written as "~".
std::string write_snapshot(Context& context, const std::vector<Reason>& faults);

}  // namespace rocd::impl
