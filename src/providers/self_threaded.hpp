#pragma once

#include "providers/provider.hpp"

namespace rocd::impl {

/// A CPU library that runs on threads of its own, whatever a launch offers.
class SelfThreadedKernels : public Kernels {
 public:
  /// Why its speed says nothing about calls that are allowed `threads`, if it does not.
  [[nodiscard]] virtual std::optional<Reason> thread_mismatch(int threads) const = 0;
};

}  // namespace rocd::impl
