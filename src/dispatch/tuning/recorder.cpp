#include "dispatch/tuning/recorder.hpp"

#include <sys/stat.h>

#include "cases/record.hpp"
#include "loader/locked_file.hpp"
#include "ops/problem_class.hpp"
#include "platform/sysfs.hpp"
#include "support/hash.hpp"
#include "support/writing.hpp"

namespace rocd::impl {
namespace {

constexpr off_t kMaxRecordFileBytes = 16 << 20;
constexpr int kRecordLockSeconds = 2;

}  // namespace

void Recorder::note(const Call& call, const Device& device, int threads) {
  if (stopped_ || !is_new(class_key(call.problem, threads) ^ stable_hash(device.arch))) return;
  try {
    const Uncancellable uncancellable;
    const std::optional<std::string> problem =
        append(format_record(call, device.gpu ? device.arch : "cpu", threads));
    if (problem && !stopped_.exchange(true)) {
      log_(ROCD_LOG_WARN, "no more problems are recorded in {}: {}", path_, *problem);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the call itself succeeded.
  }
}

bool Recorder::is_new(uint64_t key) {
  // The file fills up, and recording stops, while the table is at most half full.
  for (std::size_t tries = 0; tries < std::size(seen_); ++tries) {
    std::atomic<uint64_t>& slot = seen_[(key + tries) % std::size(seen_)];
    uint64_t found = slot.load(std::memory_order_relaxed);
    if (found == 0 && slot.compare_exchange_strong(found, key)) return true;
    if (found == key) return false;
  }
  return false;
}

std::optional<std::string> Recorder::append(const std::string& line) const {
  const LockedFile file(path_, 0, kRecordLockSeconds);
  if (file.error() != 0) return error_text(file.error());
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return "it is not a regular file";
  }
  std::string content(std::min(status.st_size, kMaxRecordFileBytes), '\0');
  if (pread(file.descriptor(), content.data(), content.size(), 0) != std::ssize(content)) {
    return "it cannot be read";
  }
  // A mistyped name must not damage some other file.
  if (!content.empty() && !content.starts_with(kRecordStart)) return "it holds something else";

  // A writer that was killed may have left part of a line, and an editor a whole one, unended.
  auto whole_lines = static_cast<off_t>(content.rfind('\n') + 1);
  std::string addition = line;
  if (Json::accept(content.substr(whole_lines))) {
    whole_lines = status.st_size;
    content += '\n';
    addition.insert(0, "\n");
  }

  // The start of a line, up to the operation, tells its arch and class.
  const std::size_t twin = content.find(line.substr(0, line.find(R"("op":)")));
  if (twin != std::string::npos && content.find('\n', twin) != std::string::npos) return {};
  if (std::cmp_greater_equal(std::ranges::count(content, '\n'), kMaxRecords) ||
      status.st_size >= kMaxRecordFileBytes) {
    return text("it is full, and the limit is {} problems", kMaxRecords);
  }
  if (whole_lines != status.st_size && ftruncate(file.descriptor(), whole_lines) != 0) {
    return error_text(errno);
  }
  const int error = write_all(file.descriptor(), addition);
  if (error == 0) return {};
  return error_text(ftruncate(file.descriptor(), whole_lines) == 0 ? error : errno);
}

}  // namespace rocd::impl
