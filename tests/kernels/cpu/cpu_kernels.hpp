#pragma once

#include <algorithm>
#include <stdexcept>

#include "kernels/operations/suite.hpp"

namespace rocd::suite {

inline Operand& operand_of(Trial& trial, const std::string& name) {
  for (Operand& each : trial.operands) {
    if (each.description().starts_with(name + ":")) return each;
  }
  throw std::invalid_argument("no operand " + name);
}

/// Tests of the pack that the environment selects, in the runs of the suite that target it.
class cpu_kernels : public testing::Test {
 protected:
  void SetUp() override {
    const auto found = std::ranges::find_if(targets(), [](const Target& target) {
      return target.is_builtin() && target.device().type == ROCD_DEVICE_CPU;
    });
    if (found == targets().end()) GTEST_SKIP() << "this run does not target builtin-cpu";
    target_ = &*found;
  }

  template <class Spec>
  void expect_right(const Spec& spec) {
    expect_right(*make_trial(spec, ++seed_));
  }

  void expect_right(Trial& trial) { EXPECT_EQ(target_->fault(trial), "") << trial.description(); }

  static constexpr CallOptions kBuiltin{.provider = "builtin-cpu"};

 private:
  Target* target_ = nullptr;
  uint64_t seed_ = 0;
};

}  // namespace rocd::suite
