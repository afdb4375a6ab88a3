#include "provision/package.hpp"

#include <algorithm>

#include "provision/failure.hpp"
#include "provision/sha256.hpp"
#include "provision/url.hpp"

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
    refuse("{} is \"{}\"; it must be 1 to {} letters, digits or \"{}\"", what, typed, kLongest,
           punctuation);
  }
  return word;
}

bool stands_for(const Archive& have, const Archive& want) {
  return (want.sha256.empty() ? have.url == want.url : have.sha256 == want.sha256) &&
         have.format == want.format && have.only == want.only;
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
  if (!stated.empty()) refuse("{} is \"{}\"; it must be tar, zip, deb or conda", what, typed);
  refuse("{}: the file name in {} ends with none of {}", what, url, join(suffixes));
}

}  // namespace rocd::impl::provision
