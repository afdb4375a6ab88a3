#include "dispatch/provider_names.hpp"

#include <algorithm>

namespace rocd::impl {

std::vector<std::string> forced_providers(const Context& context, const Call& call) {
  if (call.options.provider != nullptr) return {call.options.provider};
  return context.rules.forced(call.problem.op);
}

std::vector<std::string> provider_names(Context& context) {
  std::vector<std::string> names;
  for (const Provider* provider : providers()) {
    if (provider->name != nullptr) {
      names.emplace_back(provider->name);
      continue;
    }
    for (DeviceState* state : context.devices.listing().all()) {
      for (const Entry* entry : state->catalog.entries_of(*provider)) {
        names.emplace_back(entry->name());
      }
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void require_known_forced_providers(Context& context, const Call& call) {
  for (const std::string& name : forced_providers(context, call)) {
    require_known_provider(context, name);
  }
}

void require_known_provider(Context& context, std::string_view name) {
  const std::vector<std::string> known = provider_names(context);
  const auto matches = [&](const std::string& other) { return same_name(name, other); };
  if (std::ranges::any_of(known, matches)) return;
  reject("there is no provider \"{}\"; the providers are {}", name, join(known));
}

}  // namespace rocd::impl
