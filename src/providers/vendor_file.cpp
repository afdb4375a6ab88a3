#include "providers/vendor_file.hpp"

#include <unistd.h>

#include <climits>
#include <optional>

#include "loader/files.hpp"

namespace rocd::impl {
namespace {

bool is_library_name(std::string_view file_name, std::string_view stem) {
  if (!file_name.starts_with(stem)) return false;
  const std::string_view rest = file_name.substr(stem.size());
  return (rest.starts_with('.') || rest.starts_with('-')) &&
         (rest.ends_with(".so") || version_after_so(rest).has_value());
}

}  // namespace

std::optional<Version> version_after_so(std::string_view name) {
  constexpr std::string_view kMarker = ".so.";
  const std::size_t at = name.rfind(kMarker);
  if (at == std::string_view::npos) return std::nullopt;
  return Version::parse(name.substr(at + kMarker.size()));
}

Wanted library_named(const char* stem, const char* symbol) {
  return {[stem](std::string_view name) { return is_library_name(name, stem); },
          [symbol](const ElfFile& elf) { return elf.exports(symbol); }};
}

Version library_version(const FoundFile& file) {
  const auto named = version_after_so(file_name_of(real_path(file.path)));
  const auto declared = version_after_so(file.elf->soname());
  if (named && (!declared || declared->major == named->major)) return *named;
  return declared.value_or(Version{});
}

Version newest_possible(const Version& version) {
  if (version.minor != 0 || version.patch != 0) return version;
  return {version.major, INT_MAX};
}

bool is_readable(const std::string& path) {
  // Most paths that a vendor tries do not exist, which SteadyFiles remembers.
  return file_status(path) && access(path.c_str(), R_OK) == 0;
}

void require_exports(Candidate& candidate, std::initializer_list<std::string_view> symbols) {
  for (const std::string_view symbol : symbols) {
    if (candidate.rejection || candidate.file.elf->exports(symbol)) continue;
    candidate.rejection =
        Reason{"missing_symbol", text("it does not export {}", symbol),
               text("Install a complete build of a supported {} release", candidate.provider)};
  }
}

}  // namespace rocd::impl
