#include "loader/file_cache.hpp"

#include <set>

#include "loader/elf_layout.hpp"
#include "loader/locks.hpp"

namespace rocd::impl {
namespace {

constexpr std::size_t kMaxCandidates = 256;

std::vector<std::string> wanted_paths(const SearchLocation& location, const Wanted& wanted,
                                      FileCache& files) {
  const auto has_name = [&](std::string_view name) {
    return wanted.has_name && wanted.has_name(name);
  };
  std::vector<std::string> paths;
  if (location.is_file) {
    const FoundFile file = files.inspect(location.path);
    const bool has_contents = file.elf && wanted.has_contents && wanted.has_contents(*file.elf);
    if (has_contents || has_name(file_name_of(location.path))) paths.push_back(location.path);
  } else if (!location.path.empty()) {
    for (const std::string& name : files.names_in(location.path)) {
      if (has_name(name)) paths.push_back(location.path + "/" + name);
    }
  }
  return paths;
}

}  // namespace

std::shared_ptr<const ElfFile> FileCache::known(const std::string& path) {
  const auto status = file_status(path);
  if (!status) return nullptr;
  std::shared_ptr<const ElfFile> elf;
  {
    const auto lock = lock_caches();
    const auto found = by_identity_.find(status->identity());
    if (found == by_identity_.end()) return nullptr;
    elf = found->second;
  }
  // If it has moved, the parts not yet read could no longer be reached.
  return file_status(elf->layout().real_path) == status ? elf : nullptr;
}

FoundFile FileCache::inspect(const std::string& path) {
  FoundFile file{.path = path, .elf = known(path)};
  if (file.elf) return file;
  try {
    file.elf = std::make_shared<const ElfFile>(path, home_);
    const auto lock = lock_caches();
    by_identity_[file.elf->identity()] = file.elf;
  } catch (const Declined& declined) {
    file.unreadable = declined.reason();
  }
  return file;
}

const std::vector<std::string>& FileCache::names_in(const std::string& directory) {
  {
    const auto lock = lock_caches();
    if (const auto found = listings_.find(directory); found != listings_.end()) {
      return found->second;
    }
  }
  std::vector<std::string> names = list_directory(directory);
  const auto lock = lock_caches();
  return listings_.try_emplace(directory, std::move(names)).first->second;
}

std::vector<FoundFile> FileCache::find(const std::vector<SearchLocation>& locations,
                                       const Wanted& wanted, const Log& log) {
  std::vector<FoundFile> found;
  std::set<Inode> seen;
  std::set<std::string> seen_broken;
  for (const SearchLocation& location : locations) {
    for (const std::string& path : wanted_paths(location, wanted, *this)) {
      const auto status = file_status(path);
      const bool is_new =
          status ? (wanted.is_data || !status->is_directory) && seen.insert(status->inode).second
                 : seen_broken.insert(real_path(parent_of(path)) + "/" + file_name_of(path)).second;
      if (!is_new) continue;
      if (found.size() == kMaxCandidates) {
        log(ROCD_LOG_WARN, "found more than {} files of one kind; {} and later ones are ignored",
            kMaxCandidates, path);
        return found;
      }
      FoundFile& file =
          found.emplace_back(wanted.is_data ? FoundFile{.path = path} : inspect(path));
      file.origin = location.origin;
      file.location = static_cast<int>(&location - locations.data());
      file.is_override = location.is_override;
      log(ROCD_LOG_TRACE, "found {} through {}", path, location.origin);
    }
  }
  return found;
}

}  // namespace rocd::impl
