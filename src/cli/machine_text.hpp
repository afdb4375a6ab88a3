// The parts of rocd_describe's JSON, printed for people.
#pragma once

#include "cli/json.hpp"

namespace rocd::cli {

void print_runtime(const Json& machine);

/// Each with its choice for every operation.
void print_devices(const Json& machine);

}  // namespace rocd::cli
