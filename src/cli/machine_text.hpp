// The parts of rocd_describe's JSON, printed for people.
#pragma once

#include "cli/failure.hpp"

namespace rocd::cli {

void print_runtime(JsonView machine);

/// Each with its choice for every operation.
void print_devices(JsonView machine);

}  // namespace rocd::cli
