#include "loader/linker_path.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <span>

#include "loader/files.hpp"
#include "platform/sysfs.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

constexpr std::size_t kMaxConfigurationFiles = 256;
constexpr const char* kDefaultFolders[] = {
    "/lib/" ROCD_MULTIARCH, "/usr/lib/" ROCD_MULTIARCH, "/lib64", "/usr/lib64", "/lib", "/usr/lib"};

/// The patterns of an `include` line; none for any other line.
std::vector<std::string> included_patterns(std::string line) {
  std::ranges::replace(line, '\t', ' ');
  std::vector<std::string> words = split(line, ' ');
  if (words.front() != "include") return {};
  words.erase(words.begin());
  std::erase(words, "");
  return words;
}

void read_linker_configuration(const std::string& root, const std::string& path,
                               std::set<std::string>& seen, std::vector<std::string>& directories) {
  if (seen.size() >= kMaxConfigurationFiles || !seen.insert(real_path(path)).second) return;
  for (const std::string& whole_line : split(read_small_file(path).content, '\n')) {
    const std::string line(trim(std::string_view(whole_line).substr(0, whole_line.find('#'))));
    if (const auto directory = absolute_entry(line)) directories.push_back(root + *directory);
    for (const std::string& pattern : included_patterns(line)) {
      auto included = matching_paths(pattern.starts_with('/') ? root : parent_of(path), pattern);
      std::sort(included.begin(), included.end());
      for (const auto& file : included) read_linker_configuration(root, file, seen, directories);
    }
  }
}

/// What the linker searches for the program. It does not say which came from where.
std::vector<std::string> programs_directories() {
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo sizes;
  if (program == nullptr || dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  // The entries and their names follow the first element.
  std::vector<Dl_serinfo> buffer(sizes.dls_size / sizeof(Dl_serinfo) + 1);
  buffer[0].dls_size = sizes.dls_size;
  buffer[0].dls_cnt = sizes.dls_cnt;
  if (dlinfo(program, RTLD_DI_SERINFO, buffer.data()) != 0) return {};
  std::vector<std::string> directories;
  for (const Dl_serpath& entry : std::span(&buffer[0].dls_serpath[0], sizes.dls_cnt)) {
    if (entry.dls_name != nullptr) directories.emplace_back(entry.dls_name);
  }
  return directories;
}

}  // namespace

std::optional<std::string> absolute_entry(std::string_view entry) {
  entry = trim(entry);
  while (entry.size() > 1 && entry.ends_with('/')) entry.remove_suffix(1);
  return entry.starts_with('/') ? std::optional(std::string(entry)) : std::nullopt;
}

std::vector<std::string> absolute_entries(std::string_view list) {
  std::vector<std::string> directories;
  for (const std::string& entry : split(list, ':')) {
    if (const auto directory = absolute_entry(entry)) directories.push_back(*directory);
  }
  return directories;
}

std::optional<std::string> expand_origin(std::string_view entry, const std::string& path) {
  std::string start;
  for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
    if (!entry.starts_with(token)) continue;
    start = parent_of(path);
    entry.remove_prefix(token.size());
    // A longer name, such as $ORIGINAL, is no token.
    if (!entry.empty() && (std::isalnum(static_cast<unsigned char>(entry[0])) || entry[0] == '_')) {
      return std::nullopt;
    }
  }
  if (entry.find('$') != std::string_view::npos) return std::nullopt;
  std::string expanded = start + std::string(entry);
  while (expanded.ends_with("/.") || expanded.ends_with('/')) expanded.pop_back();
  return expanded.starts_with('/') ? std::optional(expanded) : std::nullopt;
}

std::vector<std::string> ld_library_path_now() {
  std::string value = environment_variable("LD_LIBRARY_PATH").value_or("");
  std::ranges::replace(value, ';', ':');
  return absolute_entries(value);
}

std::vector<std::string> searched_by_linker(std::vector<std::string> directories) {
  if (directories.empty()) return directories;
  const std::vector<std::string> searched = programs_directories();
  std::erase_if(directories, [&](auto& entry) { return std::ranges::count(searched, entry) == 0; });
  return directories;
}

std::vector<std::string> system_directories_of(const std::string& root) {
  std::vector<std::string> directories;
  std::set<std::string> seen;
  read_linker_configuration(root, root + "/etc/ld.so.conf", seen, directories);
  for (const char* folder : kDefaultFolders) directories.push_back(root + folder);
  return directories;
}

}  // namespace rocd::impl
