// Tuning results on disk. Each class has a file of its own, so processes that tune different
// problems never undo each other's work.
#pragma once

#include <map>

#include "dispatch/tuning/result.hpp"
#include "loader/cache_folder.hpp"
#include "providers/provider.hpp"

namespace rocd::impl {

inline constexpr int kTuningFormat = 1;

std::string format_tuning(Tuning tuning);

/// A result that is garbled, for another key or in another format comes back void.
Tuning parse_tuning(uint64_t key, std::string_view content);

/// What a contender's timings depend on: its file, and this library's adapter for it. A hard link
/// or a faithful copy, as in a container image, leaves it the same.
uint64_t contender_fingerprint(const std::string& path);

/// The devices that share results, as a file name: "gfx942-304cu" or "x86-64-v3-AMD-EPYC-7763".
std::string hardware_name(const Device& device);

class TuningStore {
 public:
  TuningStore(const std::string& home, const Device& device, rocd_op op, rocd_type type);

  /// Those whose libraries have changed are marked void.
  [[nodiscard]] std::vector<Tuning> read_all() const;

  /// The same for one class. It is void if there is none.
  [[nodiscard]] Tuning read(uint64_t key) const;

  /// Sets `tuning.file`, or returns why it could not.
  [[nodiscard]] std::optional<std::string> write(Tuning& tuning) const;

 private:
  using Fingerprints = std::map<std::string, uint64_t>;

  [[nodiscard]] Tuning read(uint64_t key, Fingerprints& fingerprints) const;

  CacheFolder folder_;
};

}  // namespace rocd::impl
