#include "provision/url.hpp"

#include <cctype>
#include <filesystem>

#include "provision/failure.hpp"

namespace rocd::impl::provision {
namespace {

constexpr std::string_view kAfterScheme = "://";

std::string percent_encoded(std::string_view path) {
  std::string encoded;
  for (const char letter : path) {
    const unsigned byte = static_cast<unsigned char>(letter);
    const bool plain = std::isalnum(static_cast<int>(byte)) != 0 ||
                       std::string_view("/-._~+").find(letter) != std::string_view::npos;
    encoded += plain ? std::string(1, letter) : text("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace

std::string parse_url(std::string_view typed, std::string_view what) {
  typed = trim(typed);
  const std::size_t end = typed.find(kAfterScheme);
  const std::string scheme = end == typed.npos ? "" : lower_case(typed.substr(0, end));
  const std::string_view rest = scheme.empty() ? "" : typed.substr(end + kAfterScheme.size());
  const std::string_view host = rest.substr(0, rest.find('/'));
  if (host.find('@') != host.npos) {
    refuse("{} holds a user name or password, which would be recorded; use ~/.netrc", what);
  }
  if (scheme != "https" && scheme != "http" && scheme != "file") {
    refuse("{} is \"{}\"; it must start with https://, http:// or file://", what, typed);
  }
  if (rest.empty() || rest.find(' ') != rest.npos || printable(rest) != rest) {
    refuse("{} is \"{}\", which is not a URL; write a space as %20", what, typed);
  }
  return text("{}://{}", scheme, rest);
}

std::string parse_url_or_path(std::string_view typed, std::string_view what) {
  if (typed.empty() || typed.find(kAfterScheme) != typed.npos) return parse_url(typed, what);
  return "file://" + percent_encoded(std::filesystem::absolute(typed).string());
}

std::string url_file_name(std::string_view url) {
  url = url.substr(0, url.find_first_of("?#"));
  return std::string(url.substr(url.rfind('/') + 1));
}

}  // namespace rocd::impl::provision
