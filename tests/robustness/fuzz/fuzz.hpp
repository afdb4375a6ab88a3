// A fuzz target defines test_input. libFuzzer drives it, or mutator.cpp in the test suite.
#pragma once

#include <filesystem>
#include <source_location>
#include <string>
#include <string_view>

namespace rocd::fuzz {

/// Returns whether the parser accepted the input, so that a run can show that it got that far.
bool test_input(std::string_view input);

/// Aborts, which is how both drivers learn of a failure.
void require(bool property, std::source_location where = std::source_location::current());

/// Whether `value` can be shown on a terminal as it is.
bool is_printable(std::string_view value);

/// Removes and returns all up to the first `separator`.
std::string_view take_until(std::string_view& rest, char separator);

/// An empty folder that lasts as long as the process.
const std::filesystem::path& scratch_folder();

void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace rocd::fuzz
