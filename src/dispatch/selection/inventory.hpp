#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "dispatch/probe/prober.hpp"
#include "dispatch/tuning/result.hpp"
#include "providers/provider.hpp"

namespace rocd::impl {

/// Everything about a machine that choices depend on: this machine's, or a snapshot's.
class Inventory {
 public:
  virtual ~Inventory() = default;

  /// False for a snapshot, on which nothing can run.
  [[nodiscard]] virtual bool is_live() const = 0;

  /// ROCM_DISPATCH_PROVIDER.
  [[nodiscard]] virtual std::string provider_rules() const = 0;

  /// Mistakes in the settings.
  virtual std::vector<Reason> warnings() = 0;

  virtual Machine machine() = 0;
  virtual HipChoice runtime() = 0;
  virtual Candidates candidates(const Provider& provider, const Device& device) = 0;

  /// What a test of the candidate has found, if there has been one.
  virtual std::optional<ProbeVerdict> verdict(const Candidate& candidate, const Device& device,
                                              Probed part) = 0;

  /// Void ones too.
  virtual std::vector<Tuning> tunings(const Device& device, rocd_op op, rocd_type type) = 0;

  /// Tests that failed when a snapshot was taken, and cannot be run again.
  [[nodiscard]] virtual std::vector<Reason> recorded_faults() const { return {}; }
};

/// Of the machine that this process runs on.
std::unique_ptr<Inventory> make_live_inventory(const Settings& settings, Loader& loader,
                                               Prober& prober);

}  // namespace rocd::impl
