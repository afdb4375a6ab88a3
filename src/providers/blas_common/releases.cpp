#include "providers/blas_common/releases.hpp"

#include <algorithm>
#include <span>

#include "loader/files.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::blas {
namespace {

/// A library's versions from `library` on came with those of HIP from `hip` on, up to the next row.
struct Line {
  Version library, hip;
};

// The last row of each stands for all that is newer than any known release.
constexpr Line kRocblasLines[] = {
    {{0}, {0}},        {{4}, {6}},        {{4, 3}, {6, 3}},  {{4, 4}, {6, 4}},  {{5}, {7}},
    {{5, 1}, {7, 1}},  {{5, 2}, {7, 2}},  {{5, 3}, {7, 12}}, {{5, 4}, {7, 13}}, {{5, 5}, {7, 14}},
    {{5, 6}, {7, 15}}, {{5, 7}, {7, 16}}, {{5, 8}, {7, 17}}, {{5, 9}, {7, 18}}, {{5, 10}, {7, 19}}};
constexpr Line kHipblasltLines[] = {{{0}, {0}},        {{1}, {7}},        {{1, 1}, {7, 1}},
                                    {{1, 2}, {7, 2}},  {{1, 3}, {7, 12}}, {{1, 4}, {7, 14}},
                                    {{1, 5}, {7, 16}}, {{1, 6}, {7, 19}}};

/// In one folder, or in two of ROCm's wheels that lie side by side.
bool came_together(const std::string& library, const std::string& hip) {
  const std::string own = parent_of(real_path(library));
  const std::string other = parent_of(real_path(hip));
  const auto is_in_wheel = [](const std::string& folder) {
    return file_name_of(parent_of(folder)).starts_with("_rocm_sdk_");
  };
  return own == other || (is_in_wheel(own) && is_in_wheel(other) &&
                          parent_of(parent_of(own)) == parent_of(parent_of(other)));
}

Releases releases_of(const FoundFile& file, const HipChoice& hip, std::span<const Line> lines) {
  const Version named = library_version(file);
  const Line& newest = named == Version{} && file.elf->soname().ends_with(".so")
                           ? lines.back()
                           : row_for(lines, newest_possible(named), &Line::library);
  Releases releases{named, row_for(lines, named, &Line::library).hip,
                    &newest != &lines.back() ? std::next(&newest)->hip : kNoBound};
  if (!hip.version || !came_together(file.path, hip.file->path)) return releases;
  const Version first{hip.version->major, hip.version->minor};
  const bool tells_minor = newest_possible(*hip.version) == *hip.version;
  if (!tells_minor || first < releases.first || first >= releases.bound) return releases;
  return {std::max(named, row_for(lines, first, &Line::hip).library),
          first,
          {first.major, first.minor + 1}};
}

}  // namespace

Releases releases_of_rocblas(const FoundFile& file, const HipChoice& hip) {
  return releases_of(file, hip, kRocblasLines);
}

Releases releases_of_hipblaslt(const FoundFile& file, const HipChoice& hip) {
  return releases_of(file, hip, kHipblasltLines);
}

}  // namespace rocd::impl::blas
