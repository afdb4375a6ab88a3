#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/reason.hpp"

namespace rocd::impl {

/// `kAny` is a feature that the id does not mention.
enum class TargetFeature { kAny, kOff, kOn };

/// A GPU or a code object's target, such as "gfx90a:sramecc+:xnack-".
struct TargetId {
  std::string processor;
  TargetFeature sramecc = TargetFeature::kAny;
  TargetFeature xnack = TargetFeature::kAny;

  static std::optional<TargetId> parse(std::string_view id);

  [[nodiscard]] std::string str() const;
  bool operator==(const TargetId&) const = default;
};

/// Whether code built for `code` runs on `device`, directly or through a generic target.
bool runs_on(const TargetId& code, const TargetId& device, Why why = {});

}  // namespace rocd::impl
