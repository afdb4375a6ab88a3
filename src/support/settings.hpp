#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

#include <string>
#include <vector>

#include "support/reason.hpp"

namespace rocd::impl {

inline constexpr int kMaxThreads = 4096;

/// A context's options, with the ROCM_DISPATCH_* variables filled in for those that are absent.
struct Settings {
  std::vector<std::string> lib_path;  ///< Absolute, without repeats or trailing slashes.
  std::string provider;               ///< As typed, without quotes.
  std::string home;                   ///< Empty if no cache directory can be worked out.
  std::string sysroot;                ///< Empty, or a prefix for /sys, /dev, /opt, /usr and /etc.
  std::string snapshot;               ///< Set instead of `sysroot` if that names a file.
  std::string record;                 ///< The file that problems are recorded in; empty for none.
  bool hermetic = false;
  bool probe = true;
  int probe_timeout = 60;  ///< Seconds.
  rocd_log_level log_level = ROCD_LOG_WARN;
  int num_threads = 0;           ///< 0: as many as the machine allows.
  std::vector<Reason> warnings;  ///< Mistyped variable names and the like.
};

/// Throws ROCD_INVALID_ARGUMENT for a value that cannot be understood.
Settings read_settings(const rocd_context_options& options);

}  // namespace rocd::impl
