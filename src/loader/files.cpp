#include "loader/files.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <filesystem>

#include "loader/bytes.hpp"
#include "loader/steady_files.hpp"
#include "platform/sysfs.hpp"

namespace rocd::impl {
namespace {

constinit thread_local SteadyFiles* steady = nullptr;

FileStatus to_status(const struct stat& status) {
  return {.inode = {status.st_dev, status.st_ino},
          .size = static_cast<uint64_t>(status.st_size),
          .modified_seconds = status.st_mtim.tv_sec,
          .modified_nanoseconds = status.st_mtim.tv_nsec,
          .is_directory = S_ISDIR(status.st_mode)};
}

[[noreturn]] void reject_unreadable(int error) {
  throw_if_exhausted(error);
  throw_declined("unreadable_file", "it cannot be read: {}", error_text(error));
}

[[noreturn]] void reject_unreachable(const std::string& path, int error) {
  std::error_code no_link;
  const std::string target = std::filesystem::read_symlink(path, no_link);
  if (no_link || (error != ELOOP && error != ENOENT)) reject_unreadable(error);
  throw Declined({"broken_link",
                  text("it is a link to {}, which {}", target,
                       error == ELOOP ? "leads into a loop of links" : "does not exist"),
                  "Remove the link, or reinstall the package that it belongs to"});
}

std::optional<FileStatus> read_status(const std::string& path) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return to_status(status);
}

std::string read_real_path(const std::string& path) {
  std::error_code error;
  std::string resolved = std::filesystem::canonical(path, error);
  throw_if_exhausted(error.value());
  return error ? path : resolved;
}

/// realpath asks about every directory on the way. This asks only about the last name.
std::string real_path_by_parent(const std::string& path) {
  const std::string name = file_name_of(path);
  if (!path.starts_with('/') || name.empty() || name.starts_with('.')) return read_real_path(path);
  const std::string parent = real_path(parent_of(path));
  const std::string folder = parent.ends_with('/') ? parent : parent + "/";
  std::string target(PATH_MAX, '\0');
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0 && errno == ENOENT) return path;
  if (size < 0) return errno == EINVAL ? folder + name : read_real_path(path);
  target.resize(static_cast<std::size_t>(size));
  // A link that leads somewhere is not part of a loop.
  if (!file_status(path)) return path;
  return real_path(target.starts_with('/') ? target : folder + target);
}

void add_matches(const std::string& root, std::string_view pattern,
                 std::vector<std::string>& paths) {
  if (pattern.empty()) {
    if (file_status(root)) paths.push_back(root);
    return;
  }
  const std::string part(pattern.substr(0, pattern.find('/')));
  pattern.remove_prefix(std::min(part.size() + 1, pattern.size()));
  const std::string folder = root.ends_with('/') ? root : root + "/";
  if (part.find_first_of("*?[") == std::string::npos)
    return add_matches(folder + part, pattern, paths);

  std::vector<std::string> names = list_directory(folder);
  std::erase_if(names, [&](const auto& name) { return fnmatch(part.c_str(), name.c_str(), 0); });
  std::sort(names.begin(), names.end(),
            [](const auto& a, const auto& b) { return strverscmp(a.c_str(), b.c_str()) > 0; });
  for (const std::string& name : names) add_matches(folder + name, pattern, paths);
}

}  // namespace

SteadyFiles::SteadyFiles() {
  if (steady == nullptr) steady = this;
}

SteadyFiles::~SteadyFiles() {
  if (steady == this) steady = nullptr;
}

std::string FileStatus::identity() const {
  return text("{}:{}:{}:{}.{:09}", inode.device, inode.number, size, modified_seconds,
              modified_nanoseconds);
}

std::optional<FileStatus> file_status(const std::string& path) {
  if (steady == nullptr) return read_status(path);
  const auto [known, is_new] = steady->statuses.try_emplace(path);
  if (is_new) known->second = read_status(path);
  return known->second;
}

bool is_directory(const std::string& path) {
  const auto status = file_status(path);
  return status && status->is_directory;
}

bool same_file(const std::string& a, const std::string& b) {
  const auto first = file_status(a);
  const auto second = file_status(b);
  return first && second && first->inode == second->inode;
}

std::string parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return "";
  return std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

std::string file_name_of(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string real_path(const std::string& path) {
  if (steady == nullptr) return read_real_path(path);
  const auto known = steady->real_paths.find(path);
  if (known != steady->real_paths.end()) return known->second;
  return steady->real_paths.emplace(path, real_path_by_parent(path)).first->second;
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names = directory_entries(path);
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<std::string> matching_paths(const std::string& root, std::string_view pattern) {
  std::vector<std::string> paths;
  add_matches(root, pattern, paths);
  return paths;
}

std::vector<std::string> matching_paths(const std::string& root,
                                        std::span<const char* const> patterns) {
  std::vector<std::string> paths;
  for (const char* pattern : patterns) add_matches(root, pattern, paths);
  return paths;
}

OpenFile::OpenFile(const std::string& path) {
  // Merely opening a device can have effects, so look first. The flags cover a swap in between.
  struct stat status;
  if (stat(path.c_str(), &status) != 0) reject_unreachable(path, errno);
  if (S_ISREG(status.st_mode)) {
    file_ = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!file_) reject_unreadable(errno);
    if (fstat(file_.get(), &status) == 0 && S_ISREG(status.st_mode)) {
      status_ = to_status(status);
      return;
    }
  }
  throw_declined("unreadable_file", "it is {}, not a regular file",
                 S_ISDIR(status.st_mode) ? "a directory" : "a FIFO, socket or device");
}

std::string OpenFile::read(uint64_t offset, uint64_t size) const {
  if (!lies_within(offset, size, status_.size)) {
    throw_declined("damaged_file", "it refers to {} bytes at offset {}, but has only {}", size,
                   offset, status_.size);
  }
  std::string bytes(size, '\0');
  for (uint64_t done = 0; done < size;) {
    const ssize_t count =
        pread(file_.get(), bytes.data() + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) throw_declined("file_changed", "it shrank while it was being read");
    if (count < 0 && errno != EINTR) reject_unreadable(errno);
    if (count > 0) done += count;
  }
  return bytes;
}

}  // namespace rocd::impl
