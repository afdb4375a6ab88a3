#pragma once

#include <string>
#include <string_view>

namespace rocd::impl::provision {

/// Refuses all but https, http and file URLs, and any that holds a password. `what` names it.
std::string parse_url(std::string_view typed, std::string_view what);

/// The same, but takes a path as well.
std::string parse_url_or_path(std::string_view typed, std::string_view what);

/// The last part of the path, still percent-encoded.
std::string url_file_name(std::string_view url);

inline bool is_local(std::string_view url) { return url.starts_with("file://"); }

}  // namespace rocd::impl::provision
