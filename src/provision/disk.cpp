#include "provision/disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "provision/console.hpp"
#include "support/writing.hpp"

namespace rocd::impl::provision {

namespace fs = std::filesystem;

namespace {

void require_written(int error, const std::string& path) {
  if (error != 0) give_up("cannot write {}: {}", path, error_text(error));
}

}  // namespace

File::File(int descriptor, std::string path)
    : descriptor_(checked(descriptor, "open", path)), path_(std::move(path)) {}

File::File(const std::string& path, int flags)
    : File(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0666), path) {}

uint64_t File::size() const {
  struct stat status = {};
  checked(fstat(descriptor(), &status), "examine", path_);
  return status.st_size;
}

void File::read_in_pieces(const std::function<void(std::string_view)>& consume) const {
  std::string buffer(1 << 16, '\0');
  while (const auto n = checked(read(descriptor(), buffer.data(), buffer.size()), "read", path_)) {
    consume({buffer.data(), static_cast<std::size_t>(n)});
  }
}

void File::write(std::string_view bytes) const {
  require_written(write_all(descriptor(), bytes), path_);
}

void File::truncate() const { checked(ftruncate(descriptor(), 0), "write", path_); }

void File::sync() const { checked(fsync(descriptor()), "write", path_); }

std::string read_file(const std::string& path) {
  static constexpr std::size_t kLargest = std::size_t{256} << 20;
  const auto require_fit = [&](uint64_t bytes) {
    if (bytes > kLargest) give_up("{} is larger than {}", path, size_text(kLargest));
  };
  const File file(path, O_RDONLY);
  require_fit(file.size());
  std::string content;
  // A pipe has no size.
  file.read_in_pieces([&](std::string_view piece) { require_fit((content += piece).size()); });
  return content;
}

void write_file(const std::string& path, std::string_view content) {
  require_written(save_file(path, content), path);
}

bool is_taken(const std::string& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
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
