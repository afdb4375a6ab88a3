#pragma once

#include <atomic>
#include <memory>

#include "dispatch/ranking/ranking.hpp"
#include "providers/self_tested.hpp"
#include "support/slow_work_mutex.hpp"

namespace rocd::impl {

/// A candidate, and what has been learnt about it by using it. Reading takes no lock.
class Entry {
 public:
  /// `rules` are the context's, which every request brings.
  Entry(std::unique_ptr<Candidate> candidate, const ProviderRules& rules);

  [[nodiscard]] const Candidate& candidate() const { return *candidate_; }

  /// The provider's name, valid for the life of the process.
  [[nodiscard]] const char* name() const { return name_; }

  /// The verdict on one call, from what is known so far.
  [[nodiscard]] bool accepts(const Request& request, Why why = {}) const {
    return has_kernel(*candidate_, request.problem.op, request.problem.type, why) &&
           accepts_as_viable(request, why);
  }

  /// The same, for one that is known to have a kernel for the operation and type.
  [[nodiscard, gnu::always_inline]] bool accepts_as_viable(const Request& request,
                                                           Why why = {}) const {
    const Use& use = uses_[request.problem.op];
    if (!kernel_fits(*candidate_, request, why)) return false;
    const Reason* reason = use.disabled.load(std::memory_order_acquire);
    if (commits_to_backward(*candidate_, request.problem) && reason == nullptr) {
      reason = disabled(ROCD_OP_ATTENTION_BACKWARD);
      if (request.pinned == nullptr && use.permitted &&
          !uses_[ROCD_OP_ATTENTION_BACKWARD].permitted) {
        return why.asked() && decline_for_backward(request.rules, why);
      }
    }
    if (reason != nullptr) return why.decline(*reason);
    // A copy, so that the caller's request can stay in registers.
    return (request.pinned == nullptr && use.permitted) ||
           is_permitted(*candidate_, Request(request), why);
  }

  /// Null until it is loaded and cleared for `op`.
  [[nodiscard]] Kernels* ready(rocd_op op) const {
    return uses_[op].ready.load(std::memory_order_acquire);
  }

  /// One of the candidate's `tested_kernels`. Whoever settles it holds `setup_mutex`.
  struct KernelState {
    std::atomic<bool> is_settled = false;
    std::optional<Reason> failure;
  };

  [[nodiscard]] KernelState& state_of(const TestedKernel& kernel) const {
    return kernel_states_[&kernel - first_kernel_];
  }

  // The rest is first-use work, for which the caller holds `setup_mutex`.

  SlowWorkMutex setup_mutex;

  /// Loads it if need be. Throws Declined.
  Kernels& load(Loader& loader);
  [[nodiscard]] Kernels* loaded() const { return loaded_.load(std::memory_order_acquire); }

  void enable(rocd_op op) { uses_[op].ready.store(loaded(), std::memory_order_release); }
  void disable(rocd_op op, Reason reason);
  [[nodiscard]] const Reason* disabled(rocd_op op) const {
    return uses_[op].disabled.load(std::memory_order_acquire);
  }

  /// Keeps, for explanations, the first reason for which it backed out of a call that it had
  /// accepted. Returns whether this was the first. Needs no lock.
  bool note_fallback(rocd_op op, const Reason& reason);
  [[nodiscard]] const Reason* first_fallback(rocd_op op) const { return uses_[op].fallback.load(); }

  /// True the first time, so that a repeated call does not repeat a warning. Needs no lock.
  [[nodiscard]] bool should_warn(rocd_op op) {
    std::atomic<bool>& warned = uses_[op].warned;
    return !warned.load(std::memory_order_relaxed) && !warned.exchange(true);
  }

 private:
  [[nodiscard]] bool decline_for_backward(const ProviderRules& rules, Why why) const;

  struct Use {
    std::atomic<Kernels*> ready = nullptr;
    std::atomic<const Reason*> disabled = nullptr;
    std::atomic<bool> warned = false;
    std::atomic<const Reason*> fallback = nullptr;
    bool permitted = false;
    Reason reason;

    ~Use() { delete fallback.load(); }
  };

  std::unique_ptr<Candidate> candidate_;
  const char* name_;
  const TestedKernel* first_kernel_;
  std::unique_ptr<KernelState[]> kernel_states_;
  std::unique_ptr<Kernels> kernels_;
  std::atomic<Kernels*> loaded_ = nullptr;
  Use uses_[kOpLimit];
};

}  // namespace rocd::impl
