#pragma once

#include <map>
#include <string>

#include "kernels/operations/dropout_mask.hpp"
#include "kernels/operations/placement.hpp"
#include "kernels/operations/trial.hpp"

namespace rocd::suite {

/// One provider on one device.
class Target {
 public:
  struct Tally {
    int offered = 0, served = 0;
  };

  /// If `library` is not empty, every call must go to that file.
  Target(rocd_device device, std::string provider, std::string library);

  /// Runs the call, and says what was wrong with its effects, or "". Declining is wrong only for a
  /// built-in provider, or if anything was written.
  std::string fault(Trial& trial);

  /// Both give nothing if the provider declines.
  [[nodiscard]] std::optional<DropoutMask> mask(const AttentionSpec& spec,
                                                rocd_dropout dropout) const;
  [[nodiscard]] std::optional<uint64_t> workspace_bytes(const Operation& operation) const;

  [[nodiscard]] rocd_device device() const { return device_; }
  [[nodiscard]] bool is_builtin() const { return provider_.starts_with("builtin-"); }
  [[nodiscard]] std::string name() const;

  /// By operation. Calls with nothing to compute do not count.
  std::map<std::string, Tally> tallies;

  /// Why it first declined a call that its files are built for.
  std::string obstacle;

  /// Why it last declined a call that it is not expected to serve.
  std::string excuse;

 private:
  struct Outcome {
    bool served = false;
    std::string fault;
  };

  [[nodiscard]] CallOptions options() const;
  [[nodiscard]] bool may_decline(const Error& error) const;
  [[nodiscard]] Outcome after(const Error& error) const;
  [[nodiscard]] Outcome attempt(Trial& trial, Guard guard);
  [[nodiscard]] Outcome call(const Trial& trial) const;
  [[nodiscard]] std::string explain(const Operation& operation) const;
  [[nodiscard]] std::string chosen_library(const Operation& operation) const;
  void note_obstacle(const Operation& operation);

  Context context_;
  rocd_device device_;
  std::string provider_, library_;
  Stream stream_;
};

std::string device_id(rocd_device device);

}  // namespace rocd::suite
