#pragma once

#include <string_view>

#include "cli/failure.hpp"

namespace rocd::cli {

/// A tuning result: its class, each contender's time, and why it is not followed if it is not.
void print_tuning(JsonView tuning, std::string_view indent);

}  // namespace rocd::cli
