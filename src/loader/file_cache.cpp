#include "loader/file_cache.hpp"

#include "loader/elf_layout.hpp"
#include "loader/locks.hpp"

namespace rocd::impl {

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

}  // namespace rocd::impl
