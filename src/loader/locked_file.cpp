#include "loader/locked_file.hpp"

#include <fcntl.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace rocd::impl {

LockedFile::LockedFile(const std::string& path, uint64_t byte, int seconds)
    : file_(open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY,
                 0666)),
      error_(file_ ? 0 : errno) {
  struct flock range = {.l_type = F_WRLCK, .l_start = static_cast<off_t>(byte), .l_len = 1};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  while (file_ && fcntl(file_.get(), F_OFD_SETLK, &range) != 0 &&
         (errno == EAGAIN || errno == EACCES || errno == EINTR) &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

LockedFile::~LockedFile() {
  // Closing is not enough if the host has forked since: the child shares the lock.
  struct flock everything = {.l_type = F_UNLCK};
  if (file_) fcntl(file_.get(), F_OFD_SETLK, &everything);
}

}  // namespace rocd::impl
