#include "support/writing.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>

#include "support/descriptor.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

constexpr int kRaisedByWrites[] = {SIGPIPE, SIGXFSZ};

/// Not every file system has owners or permissions. Where a step fails, access ends up narrower.
void copy_access(const std::string& from, const struct stat& old, int to) {
  constexpr const char* kAcl = "system.posix_acl_access";
  const bool same_group = fchown(to, old.st_uid, old.st_gid) == 0 ||
                          fchown(to, static_cast<uid_t>(-1), old.st_gid) == 0;
  std::string acl(std::max<ssize_t>(getxattr(from.c_str(), kAcl, nullptr, 0), 0), '\0');
  fremovexattr(to, kAcl);  // The folder's default.
  const bool same_acl =
      acl.empty() || (same_group && getxattr(from.c_str(), kAcl, acl.data(), acl.size()) > 0 &&
                      fsetxattr(to, kAcl, acl.data(), acl.size(), 0) == 0);
  const mode_t others_as_group = (old.st_mode & S_IRWXO) << 3;
  fchmod(to, old.st_mode & (same_group && same_acl ? 0777 : 0707 | others_as_group));
}

/// As /dev/stdout does.
bool names_open_file(const std::filesystem::path& link) {
  struct statfs system = {};
  return statfs(link.parent_path().c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

}  // namespace

WriteGuard::WriteGuard() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : kRaisedByWrites) sigaddset(&blocked, signal);
  sigaddset(&blocked, SIGTTOU);  // Unblocked, it would stop a host that is in the background.
  pthread_sigmask(SIG_BLOCK, &blocked, &mask_before_);
  sigpending(&pending_before_);
}

WriteGuard::~WriteGuard() {
  const int error = errno;
  for (const int signal : kRaisedByWrites) {
    if (sigismember(&pending_before_, signal) == 1) continue;
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, signal);
    const timespec at_once{};
    sigtimedwait(&ours, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
  errno = error;
}

int write_all(int descriptor, std::string_view bytes) {
  const WriteGuard guard;
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) bytes.remove_prefix(count);
  }
  return 0;
}

int replace_file(const std::string& path, std::string_view content, Sync sync) {
  constexpr std::size_t kLongestStem = 200;
  // Thread ids repeat across the nodes that share a file system.
  const std::string draft =
      text("{}.{}-{}", path.substr(0, path.rfind('/') + 1 + kLongestStem), syscall(SYS_gettid),
           std::chrono::steady_clock::now().time_since_epoch().count());
  struct stat old = {};
  const bool replaces = stat(path.c_str(), &old) == 0;
  const Descriptor file(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666));
  if (!file) return errno;
  if (replaces) copy_access(path, old, file.get());
  int error = write_all(file.get(), content);
  if (error == 0 && sync == Sync::kToDisk && fsync(file.get()) != 0) error = errno;
  if (error == 0 && std::rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

int save_file(std::string path, std::string_view content) {
  namespace fs = std::filesystem;
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; fs::is_symlink(path, error) && !names_open_file(path); ++links) {
    if (links == kMostLinks) return ELOOP;
    path = fs::path(path).parent_path() / fs::read_symlink(path, error);
  }
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    return replace_file(path, content, Sync::kToDisk);
  }
  const Descriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY));
  return file ? write_all(file.get(), content) : errno;
}

}  // namespace rocd::impl
