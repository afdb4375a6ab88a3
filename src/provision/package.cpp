#include "provision/package.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "provision/console.hpp"
#include "provision/sha256.hpp"

namespace rocd::impl::provision {
namespace {

constexpr std::pair<std::string_view, std::string_view> kFormatBySuffix[] = {
    {".tar.gz", "tar"}, {".tgz", "tar"},    {".tar.bz2", "tar"}, {".tar.zst", "tar"},
    {".tar.xz", "tar"}, {".tar", "tar"},    {".whl", "zip"},     {".zip", "zip"},
    {".deb", "deb"},    {".conda", "conda"}};

std::string parse_word(std::string_view typed, std::string_view punctuation,
                       std::string_view what) {
  constexpr std::size_t kLongest = 64;
  std::string word = lower_case(trim(typed));
  const std::string allowed = text("abcdefghijklmnopqrstuvwxyz0123456789{}", punctuation);
  if (word.empty() || word.size() > kLongest || word.find_first_not_of(allowed) != word.npos) {
    reject("{} is \"{}\"; it must be 1 to {} letters, digits or \"{}\"", what, typed, kLongest,
           punctuation);
  }
  return word;
}

bool stands_for(const Archive& have, const Archive& want) {
  return (want.sha256.empty() ? have.url == want.url : have.sha256 == want.sha256) &&
         have.format == want.format && have.only == want.only;
}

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

std::string Package::entry_name() const {
  constexpr std::size_t kDigits = 16;
  std::string recipe;
  for (const Archive& archive : archives) {
    recipe += text("{} {}\n", archive.sha256, archive.format);
    for (const std::string& pattern : archive.only) recipe += text(" {}\n", pattern);
  }
  return text("{}-{}-{}", name, version, sha256_of(recipe).substr(0, kDigits));
}

bool Package::is_pinned() const {
  return std::ranges::none_of(archives, &std::string::empty, &Archive::sha256);
}

bool Package::includes(const Package& other) const {
  const auto has = [&](const Archive& want) {
    return std::ranges::any_of(archives, [&](auto& have) { return stands_for(have, want); });
  };
  return name == other.name && version == other.version && std::ranges::all_of(other.archives, has);
}

std::string parse_name(std::string_view typed, std::string_view what) {
  return parse_word(typed, "_", what);
}

std::string parse_version(std::string_view typed, std::string_view what) {
  return parse_word(typed, "._+-", what);
}

std::string parse_format(std::string_view typed, const std::string& url, std::string_view what) {
  const std::string stated = lower_case(trim(typed));
  const std::string file = lower_case(url_file_name(url));
  std::vector<std::string> suffixes;
  for (const auto& [suffix, format] : kFormatBySuffix) {
    if (stated.empty() ? file.ends_with(suffix) : stated == format) return std::string(format);
    suffixes.emplace_back(suffix);
  }
  if (!stated.empty()) reject("{} is \"{}\"; it must be tar, zip, deb or conda", what, typed);
  reject("{}: the file name in {} ends with none of {}", what, url, join(suffixes));
}

std::string parse_url(std::string_view typed, std::string_view what) {
  typed = trim(typed);
  const std::size_t end = typed.find(kAfterScheme);
  const std::string scheme = end == typed.npos ? "" : lower_case(typed.substr(0, end));
  const std::string_view rest = scheme.empty() ? "" : typed.substr(end + kAfterScheme.size());
  const std::string_view host = rest.substr(0, rest.find('/'));
  if (host.find('@') != host.npos) {
    reject("{} holds a user name or password, which would be recorded; use ~/.netrc", what);
  }
  if (scheme != "https" && scheme != "http" && scheme != "file") {
    reject("{} is \"{}\"; it must start with https://, http:// or file://", what, typed);
  }
  if (rest.empty() || rest.find(' ') != rest.npos || printable(rest) != rest) {
    reject("{} is \"{}\", which is not a URL; write a space as %20", what, typed);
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
