#pragma once

#include <cstdint>
#include <string>

#include "support/descriptor.hpp"

namespace rocd::impl {

/// A file, made if need be, of which one byte is locked against other threads and processes.
class LockedFile {
 public:
  /// Goes ahead without the lock if that cannot be had within `seconds`.
  LockedFile(const std::string& path, uint64_t byte, int seconds);
  ~LockedFile();

  /// Open for reading and appending, unless `error` is set.
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] int error() const { return error_; }

 private:
  Descriptor file_;
  int error_;
};

}  // namespace rocd::impl
