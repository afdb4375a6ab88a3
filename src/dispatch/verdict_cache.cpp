#include "dispatch/verdict_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <thread>

#include "dispatch/helper_process.hpp"
#include "loader/files.hpp"
#include "platform/sysfs.hpp"
#include "support/hash.hpp"

namespace rocd::impl {
namespace {

constexpr std::string_view kFormat = "rocm-dispatch probe verdict 1";
constexpr std::string_view kLockName = "lock";
constexpr int64_t kFailureSeconds = 24 * 60 * 60;
constexpr int kMaxFingerprinted = 100'000;
constexpr int kMaxFolderDepth = 4;

std::string checksum_line(std::string_view body) {
  return format_record({"checksum", text("{:016x}", stable_hash(body))});
}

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

std::string format_verdict(uint64_t key, const ProbeVerdict& verdict) {
  std::string body = format_record({std::string(kFormat), text("{:016x}", key), verdict.subject});
  if (const auto& reason = verdict.failure) {
    body += format_record({"failed", reason->code, reason->message, reason->fix,
                           std::to_string(verdict.time_limit_seconds)});
  } else {
    body += format_record({"passed"});
  }
  return body + checksum_line(body);
}

std::optional<ProbeVerdict> parse_verdict(uint64_t key, std::string_view content) {
  const std::string whole = std::string(trim(content)) + "\n";
  const std::string_view body = std::string_view(whole).substr(0, whole.rfind("\nchecksum") + 1);
  if (whole.substr(body.size()) != checksum_line(body)) return std::nullopt;
  const std::vector<Record> records = parse_records(body);
  const Record* header = find_record(records, kFormat, 2);
  if (header == nullptr || (*header)[1] != text("{:016x}", key)) return std::nullopt;
  if (find_record(records, "passed", 0) != nullptr) return ProbeVerdict{.subject = (*header)[2]};
  const Record* failed = find_record(records, "failed", 4);
  const auto seconds = failed != nullptr ? parse_unsigned((*failed)[4]) : std::nullopt;
  if (!seconds || *seconds > INT32_MAX) return std::nullopt;
  return ProbeVerdict{Reason{(*failed)[1], (*failed)[2], (*failed)[3]}, static_cast<int>(*seconds),
                      (*header)[2]};
}

uint64_t fingerprint(const std::vector<std::string>& paths) {
  uint64_t hash = 0;
  for (const std::string& path : paths) {
    int budget = kMaxFingerprinted;
    add_fingerprint(path, 0, budget, hash);
  }
  return hash;
}

VerdictCache::Turn::~Turn() {
  // Closing is not enough if the host has forked since: the child shares the lock.
  struct flock everything = {.l_type = F_UNLCK};
  if (file_) fcntl(file_.get(), F_OFD_SETLK, &everything);
}

VerdictCache::VerdictCache(const std::string& home)
    : folder_(home.empty() ? "" : home + "/probes") {}

bool VerdictCache::exists() const { return is_directory(folder_); }

std::string VerdictCache::path_of(uint64_t key) const { return text("{}/{:016x}", folder_, key); }

std::optional<ProbeVerdict> VerdictCache::read(uint64_t key) const {
  if (folder_.empty()) return std::nullopt;
  std::optional<ProbeVerdict> verdict = parse_verdict(key, read_small_file(path_of(key)).content);
  if (!verdict || !verdict->failure) return verdict;
  // A GPU reset or an overloaded machine can fail a sound library.
  const auto status = file_status(path_of(key));
  const bool fresh = status && std::time(nullptr) - status->modified_seconds < kFailureSeconds;
  return fresh ? verdict : std::nullopt;
}

std::optional<std::string> VerdictCache::write(uint64_t key, const ProbeVerdict& verdict) const {
  if (folder_.empty()) return "there is no cache directory, as HOME is not set";
  std::error_code refusal;
  std::filesystem::create_directories(folder_, refusal);
  if (refusal) return text("{} cannot be written: {}", folder_, refusal.message());
  const std::string content = format_verdict(key, verdict);
  const std::string path = path_of(key);
  const std::string partial =
      text("{}.{}-{}", path, gettid(), std::chrono::steady_clock::now().time_since_epoch().count());
  const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file) errno = ENOSPC;  // What a short write means.
  if (!file || ::write(file.get(), content.data(), content.size()) != std::ssize(content) ||
      rename(partial.c_str(), path.c_str()) != 0) {
    const int error = errno;
    unlink(partial.c_str());
    return text("{} cannot be written: {}", folder_, error_text(error));
  }
  prune();
  return std::nullopt;
}

void VerdictCache::prune() const {
  std::vector<std::string> names = list_directory(folder_);
  // A key, perhaps with the suffix of a file that was never completed. Nothing else is ours.
  std::erase_if(names, [](const std::string& name) {
    return std::min(name.find('.'), name.size()) != 16 ||
           name.find_first_not_of("0123456789abcdef.-") != std::string::npos;
  });
  if (names.size() <= kMaxVerdicts) return;
  std::vector<std::pair<std::pair<int64_t, int64_t>, std::string>> by_age;
  for (const std::string& name : names) {
    const std::string path = text("{}/{}", folder_, name);
    const auto status = file_status(path);
    if (!status) continue;
    by_age.push_back({{status->modified_seconds, status->modified_nanoseconds}, path});
  }
  std::ranges::sort(by_age);
  for (std::size_t i = 0; i + kMaxVerdicts / 2 < by_age.size(); ++i) {
    unlink(by_age[i].second.c_str());
  }
}

VerdictCache::Turn VerdictCache::take_turn(uint64_t key, int seconds) const {
  if (folder_.empty()) return Turn(Descriptor());
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  const std::string path = text("{}/{}", folder_, kLockName);
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  // One byte for each key, so that unrelated probes run side by side and leave no lock files.
  struct flock byte = {.l_type = F_WRLCK, .l_start = static_cast<off_t>(key >> 34), .l_len = 1};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  while (file && fcntl(file.get(), F_OFD_SETLK, &byte) != 0 &&
         (errno == EAGAIN || errno == EACCES || errno == EINTR) &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return Turn(std::move(file));
}

}  // namespace rocd::impl
