#include "providers/bitsandbytes/release.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <string_view>

#include "loader/files.hpp"

namespace rocd::impl::bitsandbytes {
namespace {

constexpr Release kReleases[] = {
    {{0, 47, 0}, 128, 128, Product::kNone},        {{0, 48, 0}, 128, 128, Product::kMatrixVector},
    {{0, 49, 0}, 64, 128, Product::kMatrixVector}, {{0, 49, 2}, 64, 64, Product::kMatrixVector},
    {{0, 50, 0}, 32, 32, Product::kFused},
};
constexpr Version kFirstUnknown{0, 51, 0};

struct Range {
  Version first, end;
};

Range allowed_by_exports(const ElfFile& elf) {
  if (elf.exports("cgemm_4bit_fp16")) return {{0, 50, 0}, {1000, 0, 0}};
  if (elf.exports("cget_row_stats")) return {{0, 47, 0}, {0, 49, 0}};
  if (elf.exports_containing("kQuantizeBlockwise64").empty()) return {{0, 49, 0}, {0, 49, 2}};
  return {{0, 49, 2}, {0, 50, 0}};
}

std::optional<Version> version_after(std::string_view value, std::string_view marker) {
  const std::size_t at = value.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  return Version::parse(value.substr(at + marker.size()));
}

std::optional<Version> version_in_comments(const ElfFile& elf, std::string_view marker) {
  for (const std::string& comment : elf.comments()) {
    if (const auto version = version_after(comment, marker)) return version;
  }
  return std::nullopt;
}

/// The digits of libbitsandbytes_rocm714.so. No HIP had the major 1, so that starts a longer one.
std::optional<Version> version_in_name(const std::string& name) {
  const auto number = version_after(name, "_rocm");
  if (!number) return std::nullopt;
  const std::string digits = std::to_string(number->major);
  const std::size_t major_digits = digits[0] == '1' ? 2 : 1;
  if (digits.size() <= major_digits) return std::nullopt;
  return Version::parse(digits.substr(0, major_digits) + "." + digits.substr(major_digits));
}

}  // namespace

const Release& release_of(const Version& version) {
  const auto* after = std::ranges::upper_bound(kReleases, version, {}, &Release::first);
  return after == std::begin(kReleases) ? *after : *std::prev(after);
}

Version identify(const FoundFile& file) {
  const Range range = allowed_by_exports(*file.elf);
  std::optional<Version> oldest;
  for (const std::string& name : list_directory(parent_of(parent_of(real_path(file.path))))) {
    if (!name.starts_with("bitsandbytes-") || !name.ends_with(".dist-info")) continue;
    const auto version = version_after(name, "-");
    if (!version || *version < range.first || *version >= range.end) continue;
    // An interrupted upgrade leaves two.
    if (!oldest || *version < *oldest) oldest = version;
  }
  return oldest.value_or(range.first);
}

bool is_newer_than_known(const Version& version) { return version >= kFirstUnknown; }

std::optional<Version> built_for_hip(const FoundFile& file) {
  if (const auto version = version_in_comments(*file.elf, " roc-")) return version;
  return version_in_name(file_name_of(file.path));
}

bool truncates_sums(const ElfFile& elf, const std::optional<Version>& runtime) {
  if (const auto clang = version_in_comments(elf, "AMD clang version ")) return clang->major < 20;
  return !runtime || runtime->major < 7;
}

int closeness(const Version& built, const Version& runtime) {
  constexpr int kStep = 1000;
  if (built.major != runtime.major) return 0;
  const int newer_by = built.minor - runtime.minor;
  return newer_by <= 0 ? 2 * kStep + newer_by : kStep - newer_by;
}

}  // namespace rocd::impl::bitsandbytes
