#include "dispatch/selection/entry.hpp"

#include <set>

#include "loader/setup_lock.hpp"

namespace rocd::impl {
namespace {

const char* intern(const std::string& name) {
  const SetupLock lock;
  // Never destroyed: other threads may still be calling while the process exits.
  static auto* const names = new std::set<std::string>();
  return names->insert(name).first->c_str();
}

}  // namespace

Entry::Entry(std::unique_ptr<Candidate> candidate, const ProviderRules& rules)
    : candidate_(std::move(candidate)),
      name_(intern(candidate_->provider)),
      first_kernel_(candidate_->tested_kernels().data()),
      kernel_states_(std::make_unique<KernelState[]>(candidate_->tested_kernels().size())) {
  for (const rocd_op op : kOps) uses_[op].permitted = rules.permits(name_, op, {});
}

bool Entry::decline_for_backward(const ProviderRules& rules, Why why) const {
  Reason reason;
  static_cast<void>(rules.permits(name_, ROCD_OP_ATTENTION_BACKWARD, Why(reason)));
  reason.message = "backward must repeat its dropout mask, and there " + reason.message;
  return why.decline(reason);
}

Kernels& Entry::load(Loader& loader) {
  if (!kernels_) {
    kernels_ = candidate_->load(loader);
    loaded_.store(kernels_.get(), std::memory_order_release);
  }
  return *kernels_;
}

bool Entry::note_fallback(rocd_op op, const Reason& reason) {
  const Reason* none = nullptr;
  auto copy = std::make_unique<const Reason>(reason);
  return uses_[op].fallback.compare_exchange_strong(none, copy.get()) && copy.release() != nullptr;
}

void Entry::disable(rocd_op op, Reason reason) {
  if (disabled(op) != nullptr) return;
  uses_[op].reason = std::move(reason);
  uses_[op].disabled.store(&uses_[op].reason, std::memory_order_release);
}

}  // namespace rocd::impl
