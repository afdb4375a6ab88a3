// What is wrong with a machine, found by making the real choices and trying them.
#pragma once

#include <vector>

#include "dispatch/context.hpp"
#include "dispatch/trial/known_answers.hpp"

namespace rocd::impl {

struct Finding {
  bool is_error;  ///< A device, or an operation on it, cannot be used. Otherwise a warning.
  Reason reason;
};

/// Of a candidate whose kernels are tested one by one, which must pass.
enum class Extent { kUsualCalls, kEveryKernel };

/// Loads the candidate as a call would, and runs the known answers of one type.
TestResult test_entry(Context& context, DeviceState& state, Entry& entry, rocd_op op,
                      rocd_type type, Extent extent);

/// Tries each device's choices, which probes and loads them. Returns what stops a device working.
std::vector<Reason> try_choices(Context& context);

/// Errors first. `faults` comes from try_choices.
std::vector<Finding> diagnose(Context& context, const std::vector<Reason>& faults);

}  // namespace rocd::impl
