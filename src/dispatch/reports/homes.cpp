#include "dispatch/reports/homes.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "support/text.hpp"

namespace rocd::impl {
namespace {

bool is_in_name(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' ||
         (c & 0x80) != 0;
}

/// A full stop may end a sentence.
bool ends_name(std::string_view rest) {
  if (rest.starts_with('.')) rest.remove_prefix(1);
  return rest.empty() || !is_in_name(rest.front());
}

std::string account_home() {
  passwd entry = {};
  passwd* found = nullptr;
  std::vector<char> storage(1 << 16);
  getpwuid_r(getuid(), &entry, storage.data(), storage.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

}  // namespace

HomeFilter::HomeFilter() {
  for (std::string home : {environment_variable("HOME").value_or(""), account_home()}) {
    while (home.ends_with('/')) home.pop_back();
    if (home.starts_with('/') && !same_file(home, "/")) own_.push_back(home);
  }
}

const char* HomeFilter::mask_of(const std::string& folder) const {
  const auto is_it = [&](const std::string& home) {
    return home == folder || same_file(home, folder);
  };
  if (std::ranges::any_of(own_, is_it)) return "~";
  const bool is_under_home = same_file(parent_of(folder), "/home") && is_directory(folder);
  return is_under_home || same_file(parent_of(real_path(folder)), "/home") ? "~other" : nullptr;
}

std::string HomeFilter::apply(std::string text) const {
  constexpr std::size_t kLongestHome = 512;
  for (std::size_t start = 0; (start = text.find('/', start)) != text.npos; ++start) {
    // The longest, as one home may lie in another.
    for (std::size_t end = std::min(text.size(), start + kLongestHome); end > start + 1; --end) {
      if (text[end - 1] == '/' || !ends_name(std::string_view(text).substr(end))) continue;
      const std::string folder = text.substr(start, end - start);
      const bool starts_path =
          start == 0 || !(is_in_name(text[start - 1]) || text[start - 1] == '~');
      // Inside a longer path, such as a container's, a home can be known only by its name. One
      // such as /root names nobody, and is a common word.
      const bool is_named = folder.rfind('/') != 0 && std::ranges::count(own_, folder) != 0;
      const char* mask = starts_path ? mask_of(folder) : is_named ? "~" : nullptr;
      if (mask == nullptr) continue;
      text.replace(start, end - start, mask);
      break;
    }
  }
  return text;
}

}  // namespace rocd::impl
