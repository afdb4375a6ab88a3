// Runs rocm-dispatch-probe, and collects its answer.
#pragma once

#include <string>
#include <vector>

#include "dispatch/probe/records.hpp"

namespace rocd::impl {

struct HelperRun {
  enum class End {
    kExit,
    kSignal,
    kTimeout,
    kLost,  ///< The helper could not start, or was itself killed.
  };

  End end = End::kLost;
  int code = 0;  ///< The exit status or the signal.
  std::vector<Record> records;
  std::string last_words;  ///< The end of what it printed, or why it could not start.

  /// How it ended, to follow "it": "exited with status 1".
  [[nodiscard]] std::string ending() const;
};

/// Empty if there is none beside the library.
std::string helper_path();

HelperRun run_helper(const std::vector<std::string>& request, int time_limit_seconds);

/// In the helper: sends one record to the host.
void reply(const Record& record);

/// In the helper, which may crash, hang or exit at any point after "loading".
/// `request` is a ProbeRequest's words, up to a null pointer.
void serve_probe(char** request);

}  // namespace rocd::impl
