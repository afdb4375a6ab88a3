#include "platform/sysfs.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <memory>
#include <new>

#include "support/descriptor.hpp"
#include "support/error.hpp"

namespace rocd::impl {
namespace {

constexpr std::size_t kLargestFile = 64 << 10;

/// Leaves errno set on failure.
Descriptor open_file(const std::string& path, int access) {
  Descriptor file(open(path.c_str(), access | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!file) throw_if_exhausted(errno);
  return file;
}

bool is_plain_file(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

std::optional<uint64_t> parse_unsigned(std::string_view digits, int base) {
  uint64_t value = 0;
  const auto [next, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error != std::errc() || next != digits.data() + digits.size()) return std::nullopt;
  return value;
}

void throw_if_exhausted(int error) {
  if (error == ENOMEM) throw std::bad_alloc();
  if (error == EMFILE || error == ENFILE) {
    fail(ROCD_RUNTIME_ERROR, "cannot open a file: {}", error_text(error));
  }
}

SmallFile read_small_file(const std::string& path) {
  const Descriptor file = open_file(path, O_RDONLY);
  if (!file) return {.error = errno};
  std::string content;
  char buffer[1024];
  while (content.size() < kLargestFile) {
    const ssize_t length = read(file.get(), buffer, sizeof buffer);
    if (length == 0) break;
    if (length < 0 && errno != EINTR) return {.error = errno};
    if (length > 0) content.append(buffer, static_cast<std::size_t>(length));
  }
  return {.content = std::string(trim(content))};
}

std::vector<std::string> directory_entries(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) {
    throw_if_exhausted(errno);
    return names;
  }
  while (const dirent* entry = readdir(directory.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  return names;
}

int try_opening_device(const std::string& path) {
  if (!is_plain_file(path)) return open_file(path, O_RDWR) ? 0 : errno;
  const SmallFile file = read_small_file(path);
  if (file.content == "EACCES") return EACCES;
  return file.content == "EPERM" ? EPERM : file.error;
}

int device_access(const std::string& path) {
  // access goes by the real user, so open has the last word on a refusal. AT_EACCESS would need a
  // system call that older container runtimes forbid.
  const bool granted = !is_plain_file(path) && access(path.c_str(), R_OK | W_OK) == 0;
  return granted ? 0 : try_opening_device(path);
}

}  // namespace rocd::impl
