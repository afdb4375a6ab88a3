#include "platform/target_id.hpp"

#include <vector>

#include "platform/arch.hpp"

namespace rocd::impl {
namespace {

constexpr struct {
  std::string_view name;
  TargetFeature TargetId::* value;
} kFeatures[] = {{"sramecc", &TargetId::sramecc}, {"xnack", &TargetId::xnack}};

constexpr std::size_t kLongestId = 64;

bool is_processor_name(std::string_view name) {
  if (!name.starts_with("gfx") || !name.ends_with("-generic")) {
    return GfxVersion::of_processor(name).has_value();
  }
  const std::string_view family = name.substr(3, name.rfind('-') - 3);
  return !family.empty() && family.find_first_not_of("0123456789-") == std::string_view::npos;
}

/// Fails for an unknown or repeated feature.
bool set_feature(TargetId& id, std::string_view setting) {
  if (!setting.ends_with('+') && !setting.ends_with('-')) return false;
  for (const auto& [name, value] : kFeatures) {
    if (setting.substr(0, setting.size() - 1) != name || id.*value != TargetFeature::kAny) continue;
    id.*value = setting.back() == '+' ? TargetFeature::kOn : TargetFeature::kOff;
    return true;
  }
  return false;
}

char sign(TargetFeature feature) { return feature == TargetFeature::kOn ? '+' : '-'; }

bool processor_fits(const std::string& code, const std::string& device) {
  if (code == device) return true;
  const Arch* arch = find_arch(device);
  return arch != nullptr && !arch->generic.empty() && arch->generic == code;
}

}  // namespace

std::optional<TargetId> TargetId::parse(std::string_view id) {
  if (id.size() > kLongestId) return std::nullopt;
  const std::vector<std::string> parts = split(lower_case(trim(id)), ':');
  if (!is_processor_name(parts[0])) return std::nullopt;
  TargetId result{.processor = parts[0]};
  for (std::size_t i = 1; i < parts.size(); ++i) {
    if (!set_feature(result, parts[i])) return std::nullopt;
  }
  return result;
}

std::string TargetId::str() const {
  std::string result = processor;
  for (const auto& [name, value] : kFeatures) {
    if (this->*value != TargetFeature::kAny) result += text(":{}{}", name, sign(this->*value));
  }
  return result;
}

bool runs_on(const TargetId& code, const TargetId& device, Why why) {
  if (!processor_fits(code.processor, device.processor)) {
    return why.decline("wrong_arch", "built for {}, but the GPU is {}", code.processor,
                       device.processor);
  }
  for (const auto& [name, value] : kFeatures) {
    if (code.*value == TargetFeature::kAny || code.*value == device.*value) continue;
    if (!why.asked()) return false;
    why.decline("wrong_target_feature", "built for {}, which needs {}{}, but the GPU is {}",
                code.str(), name, sign(code.*value), device.str());
    if (value == &TargetId::xnack && device.xnack != TargetFeature::kAny) {
      why.fix("export HSA_XNACK={}", code.xnack == TargetFeature::kOn ? 1 : 0);
    }
    return false;
  }
  return true;
}

}  // namespace rocd::impl
