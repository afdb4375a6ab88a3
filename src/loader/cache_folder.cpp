#include "loader/cache_folder.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "loader/files.hpp"
#include "platform/sysfs.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "support/writing.hpp"

namespace rocd::impl {
namespace {

constexpr std::size_t kKeyDigits = 16;
constexpr int kMaxFingerprinted = 100'000;
constexpr int kMaxFolderDepth = 4;

void add_fingerprint(const std::string& path, int depth, int& budget, uint64_t& hash) {
  struct stat status = {};
  if (--budget < 0) return;
  stat(path.c_str(), &status);
  // The change time catches a rewrite that restores the size and the modification time.
  hash = stable_hash(text("{} {} {} {} {}.{} {}.{}", hash, path, status.st_ino, status.st_size,
                          status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                          status.st_ctim.tv_nsec));
  if (!S_ISDIR(status.st_mode) || depth == kMaxFolderDepth) return;
  for (const std::string& name : list_directory(path)) {
    add_fingerprint(text("{}/{}", path, name), depth + 1, budget, hash);
  }
}

}  // namespace

std::string seal(const std::string& lines) {
  return text("{}checksum\t{:016x}\n", lines, stable_hash(lines));
}

std::optional<std::string> unseal(std::string_view content) {
  content = trim(content);
  std::string lines(content.substr(0, content.rfind("\nchecksum") + 1));
  if (trim(seal(lines)) != content) return std::nullopt;
  return lines;
}

uint64_t fingerprint(const std::vector<std::string>& paths) {
  uint64_t hash = 0;
  for (const std::string& path : paths) {
    int budget = kMaxFingerprinted;
    add_fingerprint(path, 0, budget, hash);
  }
  return hash;
}

std::string CacheFolder::path_of(uint64_t key) const { return text("{}/{:016x}", path_, key); }

std::vector<uint64_t> CacheFolder::keys() const {
  std::vector<uint64_t> found;
  if (path_.empty()) return found;
  for (const std::string& name : list_directory(path_)) {
    const auto key = parse_unsigned(name, 16);
    if (key && name.size() == kKeyDigits) found.push_back(*key);
  }
  return found;
}

std::string CacheFolder::read(uint64_t key) const {
  return path_.empty() ? "" : read_small_file(path_of(key)).content;
}

std::optional<std::string> CacheFolder::write(uint64_t key, std::string_view content) const {
  if (path_.empty()) return "there is no cache directory, as HOME is not set";
  std::error_code refusal;
  std::filesystem::create_directories(path_, refusal);
  if (refusal) return text("{} cannot be written: {}", path_, refusal.message());
  if (const int error = replace_file(path_of(key), content, Sync::kNo)) {
    return text("{} cannot be written: {}", path_, error_text(error));
  }
  prune();
  return std::nullopt;
}

void CacheFolder::prune() const {
  std::vector<std::string> names = list_directory(path_);
  // A key, perhaps with the suffix of a file that was never completed. Nothing else is ours.
  std::erase_if(names, [](const std::string& name) {
    return std::min(name.find('.'), name.size()) != kKeyDigits ||
           name.find_first_not_of("0123456789abcdef.-") != std::string::npos;
  });
  if (names.size() <= limit_) return;
  std::vector<std::pair<std::pair<int64_t, int64_t>, std::string>> by_age;
  for (const std::string& name : names) {
    const std::string path = text("{}/{}", path_, name);
    const auto status = file_status(path);
    if (!status) continue;
    by_age.push_back({{status->modified_seconds, status->modified_nanoseconds}, path});
  }
  std::ranges::sort(by_age);
  for (std::size_t i = 0; i + limit_ / 2 < by_age.size(); ++i) {
    unlink(by_age[i].second.c_str());
  }
}

}  // namespace rocd::impl
