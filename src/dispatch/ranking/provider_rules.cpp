#include "dispatch/ranking/provider_rules.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

constexpr uint32_t kEveryOperation = ~0U;

uint32_t parse_operations(std::string_view name, std::string_view rule) {
  if (same_name(name, "attention")) {
    return ROCD_BIT(ROCD_OP_ATTENTION_FORWARD) | ROCD_BIT(ROCD_OP_ATTENTION_BACKWARD);
  }
  std::vector<std::string> known = {"attention"};
  for (const rocd_op op : kOps) {
    if (same_name(name, op_name(op))) return ROCD_BIT(op);
    known.emplace_back(op_name(op));
  }
  reject("ROCM_DISPATCH_PROVIDER has \"{}\", but the operations are {}", rule, join(known));
}

}  // namespace

bool same_name(std::string_view a, std::string_view b) {
  const auto fold = [](char c) {
    return c == '_' ? '-' : c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  };
  return std::ranges::equal(a, b, {}, fold, fold);
}

ProviderRules::ProviderRules(std::string_view list) {
  for (const std::string& piece : split(list, ',')) {
    const std::string_view rule = trim(piece);
    if (rule.empty() || same_name(rule, "auto")) continue;
    const std::size_t equals = rule.find('=');
    const bool for_all = equals == std::string_view::npos;
    std::string_view name = for_all ? rule : trim(rule.substr(equals + 1));
    const bool excludes = name.starts_with('-');
    if (excludes) name = trim(name.substr(1));
    if (name.empty() || name.find_first_of("=;: \t\"'") != std::string_view::npos) {
      reject(
          "ROCM_DISPATCH_PROVIDER has \"{}\"; it takes name, -name, op=name or op=-name, with "
          "commas between them",
          rule);
    }
    rules_.push_back(
        {for_all ? kEveryOperation : parse_operations(trim(rule.substr(0, equals)), rule),
         std::string(name), excludes});
  }
  uint32_t forced_by_name = 0;
  for (const Rule& rule : rules_) {
    if (!rule.excludes && rule.operations != kEveryOperation) forced_by_name |= rule.operations;
  }
  for (Rule& rule : rules_) {
    if (!rule.excludes && rule.operations == kEveryOperation) rule.operations &= ~forced_by_name;
  }
}

bool ProviderRules::check(std::string_view provider, rocd_op op, Why why) const {
  bool any_forced = false;
  bool this_forced = false;
  for (const Rule& rule : rules_) {
    if ((rule.operations & ROCD_BIT(op)) == 0) continue;
    const bool named = same_name(rule.provider, provider);
    if (rule.excludes && named) {
      why.decline("excluded", "ROCM_DISPATCH_PROVIDER excludes {}", provider);
      return why.fix("Remove -{} from ROCM_DISPATCH_PROVIDER", rule.provider);
    }
    any_forced |= !rule.excludes;
    this_forced |= !rule.excludes && named;
  }
  if (!any_forced || this_forced) return true;
  if (!why.asked()) return false;
  why.decline("not_forced", "ROCM_DISPATCH_PROVIDER forces {} for {}", join(forced(op), " or "),
              op_name(op));
  return why.fix("Unset ROCM_DISPATCH_PROVIDER, or limit it to one operation: op=name");
}

std::vector<std::string> ProviderRules::forced(rocd_op op) const {
  std::vector<std::string> names;
  for (const Rule& rule : rules_) {
    if (!rule.excludes && (rule.operations & ROCD_BIT(op)) != 0) names.push_back(rule.provider);
  }
  return names;
}

std::vector<std::string> ProviderRules::names() const {
  std::vector<std::string> names;
  names.reserve(rules_.size());
  for (const Rule& rule : rules_) names.push_back(rule.provider);
  return names;
}

}  // namespace rocd::impl
