// Files, read and written so that every failure is reported with its path.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "support/descriptor.hpp"

namespace rocd::impl::provision {

class File {
 public:
  /// Takes over the result of open(2), and throws if that failed.
  File(int descriptor, std::string path);
  File(const std::string& path, int flags);

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] uint64_t size() const;

  void read_in_pieces(const std::function<void(std::string_view)>& consume) const;
  void write(std::string_view bytes) const;
  void truncate() const;
  /// Network file systems may report a full disk only here.
  void sync() const;

 private:
  Descriptor descriptor_;
  std::string path_;
};

std::string read_file(const std::string& path);

/// Readers see the old content or the new, even with several writers.
void write_file(const std::string& path, std::string_view content);

/// A dangling link counts.
bool is_taken(const std::string& path);

void make_directories(const std::string& path);
void move_path(const std::string& from, const std::string& to);

}  // namespace rocd::impl::provision
