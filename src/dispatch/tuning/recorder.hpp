// ROCM_DISPATCH_RECORD: a line of JSON for each class of problem that a run meets, from which
// `rocm-dispatch tune` makes calls of the same shape. docs/tuning.md gives the format.
#pragma once

#include <atomic>
#include <string>

#include "ops/call.hpp"
#include "providers/provider.hpp"

namespace rocd::impl {

inline constexpr std::size_t kMaxRecords = 2048;

class Recorder {
 public:
  Recorder(std::string path, const Log& log) : path_(std::move(path)), log_(log) {}

  /// Only the first call of a class touches the file. Failure costs a warning, and not the call.
  void note(const Call& call, const Device& device, int threads);

 private:
  bool is_new(uint64_t key);

  /// Returns why it could not.
  [[nodiscard]] std::optional<std::string> append(const std::string& line) const;

  std::string path_;
  const Log& log_;
  std::atomic<bool> stopped_ = false;
  std::atomic<uint64_t> seen_[2 * kMaxRecords] = {};
};

}  // namespace rocd::impl
