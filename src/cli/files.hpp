#pragma once

#include <string>
#include <string_view>

namespace rocd::cli {

void require_readable(const std::string& path);

/// A case or a file of records. Anything else is refused by its start, before the rest is read.
std::string read_call_file(const std::string& path);

/// Readers see the old file or the whole new one. A link is followed, and a device is written to.
void write_file(const std::string& path, std::string_view contents);

bool same_file(const std::string& first, const std::string& second);

}  // namespace rocd::cli
