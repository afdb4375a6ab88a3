// Every write of the project's goes through here, so that none raises a signal or widens access.
#pragma once

#include <csignal>
#include <string>
#include <string_view>

#include "support/uncancellable.hpp"

namespace rocd::impl {

/// Within its scope, writing to a closed pipe or past RLIMIT_FSIZE merely fails.
class WriteGuard {
 public:
  WriteGuard();
  ~WriteGuard();
  WriteGuard(const WriteGuard&) = delete;
  WriteGuard& operator=(const WriteGuard&) = delete;

 private:
  Uncancellable uncancellable_;
  sigset_t mask_before_, pending_before_;
};

// These return errno, or 0.

[[nodiscard]] int write_all(int descriptor, std::string_view bytes);

enum class Sync { kNo, kToDisk };

/// Readers see the old file or the whole new one, which keeps the old one's owner and permissions.
[[nodiscard]] int replace_file(const std::string& path, std::string_view content, Sync sync);

/// The same for a path that a user named: a link is followed, and a device or pipe is written to.
[[nodiscard]] int save_file(std::string path, std::string_view content);

}  // namespace rocd::impl
