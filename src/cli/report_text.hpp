// The parts of the library's JSON that several commands show, printed for people.
#pragma once

#include "cli/output.hpp"

namespace rocd::cli {

void print_runtime(JsonView machine);

/// Each with its choice for every operation.
void print_devices(JsonView machine);

/// A tuning result: its class, each contender's time, and why it is not followed if it is not.
void print_tuning(JsonView tuning, std::string_view indent);

}  // namespace rocd::cli
