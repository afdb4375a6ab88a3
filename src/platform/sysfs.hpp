// Small files of the kernel's, and the numbers in them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::impl {

/// Digits only: no sign, prefix, space or overflow.
std::optional<uint64_t> parse_unsigned(std::string_view digits, int base = 10);

struct SmallFile {
  std::string content;  ///< The first 64 KiB, trimmed. Empty on error.
  int error = 0;        ///< errno
};

/// Throws if errno `error` says that the process is short of memory or descriptors. That passes, so
/// it must end the call rather than be remembered as a fact about a file.
void throw_if_exhausted(int error);

/// Never blocks, even on a pipe.
SmallFile read_small_file(const std::string& path);

/// Unordered, and empty if the directory cannot be read.
std::vector<std::string> directory_entries(const std::string& path);

/// Opens a device node as the runtime will, and returns errno or 0. A plain file stands for a node
/// that opens, unless it holds "EACCES" or "EPERM": file modes alone would not stop root.
int try_opening_device(const std::string& path);

/// The same answer from permissions and the device cgroup, without troubling the driver.
int device_access(const std::string& path);

}  // namespace rocd::impl
