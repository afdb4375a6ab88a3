// A call's shapes and options as a line of JSON. docs/tuning.md gives the format.
#pragma once

#include "ops/call_spec.hpp"
#include "support/json.hpp"

namespace rocd::impl {

/// How every record that is written begins.
inline constexpr std::string_view kRecordStart = R"({"kind":"rocm-dispatch problem")";

/// With its newline. For a GPU, `threads` is 0.
std::string format_record(const Call& call, std::string_view arch, int threads);

/// Whether a file holds records, and not a case.
bool is_record_file(std::string_view content);

/// One line of such a file. Throws ROCD_INVALID_ARGUMENT if it is not a record in a known format.
Json parse_record(std::string_view line);

/// Its tensors have no contents.
CallSpec read_record(JsonView record, rocd_device device);

}  // namespace rocd::impl
