// The problems that ROCM_DISPATCH_RECORD wrote down, as calls.
#pragma once

#include <string>
#include <string_view>

#include "cli/cases/call.hpp"

namespace rocd::cli {

/// Whether a file holds records, and not a case.
bool is_record_file(std::string_view content);

/// One line of such a file. Throws a Failure if it is not a record in a known format.
Json parse_record(std::string_view line);

/// Fills in the struct of `call.op`, and returns it.
const void* read_record(JsonView record, Call& call);

}  // namespace rocd::cli
