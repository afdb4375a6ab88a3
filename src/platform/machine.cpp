#include "platform/machine.hpp"

#include <algorithm>
#include <utility>

#include "platform/cpu.hpp"
#include "platform/gfx_override.hpp"
#include "platform/kfd.hpp"
#include "platform/sysfs.hpp"
#include "platform/visibility.hpp"

namespace rocd::impl {
namespace {

std::string listing(const std::vector<Gpu>& gpus) {
  std::vector<std::string> items;
  items.reserve(gpus.size());
  for (const Gpu& gpu : gpus) {
    items.push_back(text("{} = {} at {}", items.size(), gpu.physical_arch, gpu.pci_address));
  }
  return items.empty() ? "none" : join(items);
}

/// Nothing unless it is exactly "0" or "1".
std::optional<bool> parse_switch(const std::optional<std::string>& value) {
  if (value != "0" && value != "1") return std::nullopt;
  return value == "1";
}

/// `no_retry` is the amdgpu module's parameter, if it was given.
bool allows_xnack(const GfxVersion& hardware, bool requested, std::optional<bool> no_retry) {
  // Older GPUs have no say, and newer ones cannot be preempted during a page fault.
  if (hardware.major != 9) return hardware.major < 9;
  const bool switches_per_process = hardware.minor >= 4 || hardware.processor() == "gfx90a";
  if (requested && switches_per_process) return true;
  const Arch* arch = find_arch(hardware.processor());
  const bool retries_by_default = arch != nullptr && arch->integrated;
  return no_retry ? !*no_retry : retries_by_default;
}

/// A process has one xnack mode, which must suit every GPU that the driver lets it use.
bool process_gets_xnack(const std::string& sysroot, const std::vector<KfdGpu>& nodes) {
  const std::optional<bool> request = parse_switch(environment_variable("HSA_XNACK"));
  if (nodes.empty() || request == false) return false;
  const std::optional<bool> no_retry =
      parse_switch(read_small_file(sysroot + "/sys/module/amdgpu/parameters/noretry").content);
  return std::ranges::all_of(nodes, [&](const KfdGpu& node) {
    return !node.hardware || allows_xnack(*node.hardware, request.has_value(), no_retry);
  });
}

/// `version` with those of the features that its processor has.
TargetId with_features(const GfxVersion& version, bool driver_has_sramecc, bool xnack) {
  const auto feature = [](bool on) { return on ? TargetFeature::kOn : TargetFeature::kOff; };
  const bool sramecc =
      parse_switch(environment_variable("HSA_ENABLE_SRAMECC")).value_or(driver_has_sramecc);
  TargetId target{.processor = version.processor()};
  const Arch* arch = find_arch(target.processor);
  if (arch != nullptr && arch->sramecc) target.sramecc = feature(sramecc);
  if (arch != nullptr && arch->xnack) target.xnack = feature(xnack);
  return target;
}

/// One variable may be wrong for every GPU in the same way.
void add_finding(Machine& machine, Reason finding) {
  const auto same = [&](const Reason& other) { return other.message == finding.message; };
  if (std::ranges::none_of(machine.findings, same)) machine.findings.push_back(std::move(finding));
}

/// `gpu` has the target that `setting` gives it, which is not the hardware's.
void judge_override(const GfxOverride& setting, const GfxVersion& version, const KfdGpu& node,
                    Gpu& gpu, Machine& machine) {
  const GfxVersion& hardware = *node.hardware;
  const std::string effect =
      text("{}={} presents the {} at {} as {}", setting.variable, version.str(), gpu.physical_arch,
           gpu.pci_address, gpu.target.processor);
  // The runtime refuses before it reads the visibility lists, so hiding the GPU does not help.
  const char* refusal =
      version.major != hardware.major ? "; HIP 7.13 and later then find no GPU at all" : "";
  machine.visibility_steps.push_back(effect + refusal);
  const std::string unset = "unset " + setting.variable;
  if (!same_generation(version, hardware)) {
    gpu.unusable = {"override_other_generation",
                    text("{}, whose instructions it cannot run{}", effect, refusal),
                    text("{}  # or, for this GPU alone: export HSA_OVERRIDE_GFX_VERSION_{}={}",
                         unset, node.node, hardware.str())};
  } else if (find_arch(gpu.target.processor) == nullptr) {
    add_finding(machine, {"override_unknown_arch",
                          effect + ", an unknown processor that the runtime may skip", unset});
  }
}

/// The GPU with the target that the runtime will report. It has none if its hardware is unknown.
Gpu with_target(const KfdGpu& node, bool xnack, Machine& machine) {
  Gpu gpu = node.gpu;
  if (!node.hardware) return gpu;
  gpu.target = with_features(*node.hardware, node.sramecc, xnack);
  for (const GfxOverride& setting : GfxOverride::from_environment(node.node)) {
    const auto version = parse_gfx_override(setting.value);
    if (!version) add_finding(machine, setting.malformed());
    if (version && version != node.hardware) {
      gpu.target = with_features(*version, node.sramecc, xnack);
      judge_override(setting, *version, node, gpu, machine);
    }
    // A runtime that accepts an empty value takes it for unset.
    if (!setting.value.empty()) break;
  }
  return gpu;
}

/// Returns whether the variable is set.
bool apply_visibility(const char* variable, decltype(select_hip_devices) select, Machine& machine) {
  const auto list = environment_variable(variable);
  if (!list) return false;
  if (machine.gpus.empty()) return true;

  std::vector<std::string> uuids;
  uuids.reserve(machine.gpus.size());
  for (const Gpu& gpu : machine.gpus) uuids.push_back(gpu.uuid);
  const Selection selection = select(*list, uuids);
  const std::vector<Gpu> before = std::exchange(machine.gpus, {});
  for (const std::size_t index : selection.indices) machine.gpus.push_back(before[index]);

  const std::string setting = text("{}=`{}`", variable, printable(*list));
  machine.visibility_steps.push_back(text("{} leaves: {}", setting, listing(machine.gpus)));
  if (machine.gpus.empty()) {
    machine.findings.push_back({"all_gpus_hidden",
                                text("{} selects none of: {}", setting, listing(before)),
                                text("unset {}", variable)});
  } else if (selection.stopped_at) {
    std::vector<std::string> kept;
    kept.reserve(selection.indices.size());
    for (const std::size_t index : selection.indices) kept.push_back(std::to_string(index));
    machine.findings.push_back(
        {"visibility_list_cut",
         text("{}: the runtime ignores `{}` and all after it; the GPUs to choose from are {}",
              setting, printable(*selection.stopped_at), listing(before)),
         text("export {}={}", variable, join(kept, ","))});
  }
  return true;
}

}  // namespace

Machine detect_machine(const Settings& settings) {
  Machine machine{.cpu = detect_cpu(settings.sysroot)};
  const std::vector<KfdGpu> nodes = accessible_gpus(settings.sysroot, machine);
  if (machine.wsl) return machine;

  const bool xnack = process_gets_xnack(settings.sysroot, nodes);
  for (const KfdGpu& node : nodes) machine.gpus.push_back(with_target(node, xnack, machine));
  machine.visibility_steps.push_back("this process can open: " + listing(machine.gpus));
  apply_visibility("ROCR_VISIBLE_DEVICES", select_rocr_devices, machine);
  // The runtime drops a GPU that it does not know only now, between the two lists.
  std::erase_if(machine.gpus, [](const Gpu& gpu) { return gpu.target.processor.empty(); });
  if (!apply_visibility("HIP_VISIBLE_DEVICES", select_hip_devices, machine)) {
    apply_visibility("CUDA_VISIBLE_DEVICES", select_hip_devices, machine);
  }
  for (const Gpu& gpu : machine.gpus) {
    if (gpu.unusable) machine.findings.push_back(*gpu.unusable);
  }
  return machine;
}

}  // namespace rocd::impl
