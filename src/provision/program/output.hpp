// Reports, on standard output.
#pragma once

#include "provision/program/command.hpp"

namespace rocd::impl::provision {

void print_text(const Report& report, const Options& options);
void print_json(const Report& report, const Options& options, const Console& console);
void print_json_error(bool is_bad_input, std::string_view message);

}  // namespace rocd::impl::provision
