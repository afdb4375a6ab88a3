#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dispatch/trial/trial_device.hpp"
#include "ops/call.hpp"

namespace rocd::impl {

/// Outputs of the tuner's own, laid out and aligned like the caller's. Contenders write these, so
/// each finds the same `c` in a GEMM in place, and none touches what lies between strided elements.
class TrialOutputs {
 public:
  TrialOutputs(const Call& call, const TrialDevice& trial);

  /// The call's, but for where it writes.
  [[nodiscard]] const Problem& problem() const { return problem_; }

  /// Whether running the problem changes one of its inputs.
  [[nodiscard]] bool in_place() const { return in_place_; }

  /// Restores an input, and fills the other outputs with NaN.
  void reset() const;

  void keep_as_reference();

  /// Where they differ from the reference by more than rounding explains.
  [[nodiscard]] std::optional<std::string> disagreement() const;

 private:
  struct Output {
    const Operand* like;
    TrialDevice::Handle memory;
    void* data;
    Bytes initial, reference;
  };

  const TrialDevice& trial_;
  Problem problem_;
  bool in_place_;
  std::vector<Output> outputs_;
};

}  // namespace rocd::impl
