// Tries a library, or one built-in kernel, in a child process before the host uses it.
#pragma once

#include <optional>
#include <vector>

#include "dispatch/probe/records.hpp"
#include "dispatch/probe/verdict_cache.hpp"
#include "loader/locks.hpp"
#include "providers/self_tested.hpp"

namespace rocd::impl {

/// What a test has found, reworded for a built-in kernel.
Reason kernel_failure(const TestedKernel& kernel, const Reason& found);

/// What one probe tests: a candidate's whole operation, or one of its kernels.
struct Probed {
  Probed(rocd_op whole) : op(whole) {}
  Probed(const TestedKernel& one) : op(one.op), kernel(&one) {}

  rocd_op op;
  const TestedKernel* kernel = nullptr;

  [[nodiscard]] std::string name() const {
    return kernel != nullptr ? kernel->name() : op_name(op);
  }
};

class Prober {
 public:
  Prober(const Settings& settings, Loader& loader)
      : settings_(settings), loader_(loader), cache_(settings.home) {}

  [[nodiscard]] bool is_on() const { return settings_.probe; }

  /// To the candidate as a whole.
  [[nodiscard]] bool applies_to(const Candidate& candidate) const {
    return is_on() && !candidate.builtin;
  }

  /// What an earlier probe found. Starts nothing.
  std::optional<ProbeVerdict> recall(const Candidate& candidate, const Device& device, Probed part);

  /// Probes unless a verdict is cached. Throws Declined if there can be none.
  ProbeVerdict verdict_on(const Candidate& candidate, const Device& device, Probed part);

  /// From now on a remembered failure is tested again: its cause may have passed.
  void retry_failures() { retries_failures_ = true; }

  /// Set once a verdict could not be saved.
  [[nodiscard]] std::optional<Reason> cache_problem() const;

  /// The GPUs that HIP sees, without initialising it here. Throws Declined.
  std::vector<Gpu> list_gpus();

 private:
  struct Job {
    uint64_t key;
    ProbeRequest request;
  };

  Job describe(const Candidate& candidate, const Device& device, Probed part);
  std::vector<std::string> files_of(const FoundFile& file);
  std::vector<std::string> runtime_files();
  [[nodiscard]] std::optional<ProbeVerdict> cached(uint64_t key) const;
  ProbeVerdict run(const Job& job) const;

  const Settings& settings_;
  Loader& loader_;
  VerdictCache cache_;
  Lazy<Reason> cache_problem_;
  std::atomic<bool> retries_failures_ = false;
};

}  // namespace rocd::impl
