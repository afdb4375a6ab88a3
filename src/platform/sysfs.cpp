#include "platform/sysfs.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <memory>
#include <system_error>

#include "support/text.hpp"

namespace rocd::impl {
namespace {

constexpr std::size_t kLargestFile = 64 << 10;

class Descriptor {
 public:
  Descriptor(const std::string& path, int access)
      : fd_(open(path.c_str(), access | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)),
        error_(fd_ < 0 ? errno : 0) {}
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  [[nodiscard]] int get() const { return fd_; }
  [[nodiscard]] int error() const { return error_; }

 private:
  int fd_;
  int error_;
};

struct CloseDirectory {
  void operator()(DIR* directory) const { closedir(directory); }
};

}  // namespace

std::optional<uint64_t> parse_unsigned(std::string_view digits, int base) {
  uint64_t value = 0;
  const auto [next, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error != std::errc() || next != digits.data() + digits.size()) return std::nullopt;
  return value;
}

SmallFile read_small_file(const std::string& path) {
  const Descriptor file(path, O_RDONLY);
  if (file.error() != 0) return {.error = file.error()};
  std::string content;
  char buffer[4096];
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
  const std::unique_ptr<DIR, CloseDirectory> directory(opendir(path.c_str()));
  if (!directory) return names;
  while (const dirent* entry = readdir(directory.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  return names;
}

int try_device_node(const std::string& path) {
  struct stat status = {};
  const bool plain = stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  if (!plain) return Descriptor(path, O_RDWR).error();
  const SmallFile file = read_small_file(path);
  if (file.content == "EACCES") return EACCES;
  return file.content == "EPERM" ? EPERM : file.error;
}

std::string error_text(int error) { return std::generic_category().message(error); }

}  // namespace rocd::impl
