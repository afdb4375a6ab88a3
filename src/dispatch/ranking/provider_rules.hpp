#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/problem.hpp"
#include "support/reason.hpp"

namespace rocd::impl {

/// Ignores case, and the difference between '-' and '_'.
bool same_name(std::string_view a, std::string_view b);

/// ROCM_DISPATCH_PROVIDER: a comma-separated list of `name`, `-name`, `op=name` and `op=-name`.
class ProviderRules {
 public:
  /// Throws ROCD_INVALID_ARGUMENT.
  explicit ProviderRules(std::string_view list);

  [[nodiscard]] bool permits(std::string_view provider, rocd_op op, Why why) const {
    return rules_.empty() || check(provider, op, why);
  }

  /// The providers forced for `op`; those named for it displace those named for everything.
  [[nodiscard]] std::vector<std::string> forced(rocd_op op) const;

  /// Every provider mentioned.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  struct Rule {
    uint32_t operations;
    std::string provider;
    bool excludes;
  };

  [[nodiscard]] bool check(std::string_view provider, rocd_op op, Why why) const;

  std::vector<Rule> rules_;
};

}  // namespace rocd::impl
