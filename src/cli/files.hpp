#pragma once

#include <string>
#include <string_view>

#include "cases/case_file.hpp"

namespace rocd::cli {

void require_readable(const std::string& path);

/// Whether an argument is a problem in words. A file of that name goes first.
bool is_in_words(const std::string& argument);

/// A case file, whose bytes `storage` keeps, or a problem in words.
impl::Case read_call(const std::string& argument, rocd_device device, std::string& storage);

/// A case or a file of records. Anything else is refused by its start, before the rest is read.
std::string read_call_file(const std::string& path);

/// Readers see the old file or the whole new one. A link is followed, and a device is written to.
void write_file(const std::string& path, std::string_view contents);

}  // namespace rocd::cli
