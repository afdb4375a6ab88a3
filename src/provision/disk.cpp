#include "provision/disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <random>

#include "provision/console.hpp"
#include "provision/failure.hpp"

namespace rocd::impl::provision {

namespace fs = std::filesystem;

File::File(int descriptor, std::string path)
    : descriptor_(checked(descriptor, "open", path)), path_(std::move(path)) {}

File::File(const std::string& path, int flags)
    : File(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0666), path) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

uint64_t File::size() const {
  struct stat status = {};
  checked(fstat(descriptor_, &status), "examine", path_);
  return status.st_size;
}

void File::read_in_pieces(const std::function<void(std::string_view)>& consume) const {
  std::string buffer(1 << 16, '\0');
  while (const auto n = checked(read(descriptor_, buffer.data(), buffer.size()), "read", path_)) {
    consume({buffer.data(), static_cast<std::size_t>(n)});
  }
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    bytes.remove_prefix(checked(::write(descriptor_, bytes.data(), bytes.size()), "write", path_));
  }
}

void File::truncate() const { checked(ftruncate(descriptor_, 0), "write", path_); }

void File::sync() const { checked(fsync(descriptor_), "write", path_); }

std::string read_file(const std::string& path) {
  constexpr std::size_t kLargest = std::size_t{256} << 20;
  std::string content;
  File(path, O_RDONLY).read_in_pieces([&](std::string_view piece) {
    content += piece;
    if (content.size() > kLargest) give_up("{} is larger than {}", path, size_text(kLargest));
  });
  return content;
}

void replace_file(const std::string& path, std::string_view content) {
  std::error_code error;
  if (fs::is_other(path, error) || fs::is_symlink(path, error)) {
    // Such as /dev/stdout, which is not ours to replace.
    File(path, O_WRONLY | O_CREAT | O_TRUNC).write(content);
    return;
  }
  // Process ids repeat across the nodes that share a file system.
  const std::string temporary = text("{}.{:08x}.tmp", path, std::random_device()());
  try {
    const File file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), path);
    file.write(content);
    file.sync();
    move_path(temporary, path);
  } catch (const Error&) {
    unlink(temporary.c_str());
    throw;
  }
}

void make_directories(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) give_up("cannot create {}: {}", path, error.message());
}

void move_path(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) {
    give_up("cannot move {} to {}: {}", from, to, error_text(errno));
  }
}

}  // namespace rocd::impl::provision
