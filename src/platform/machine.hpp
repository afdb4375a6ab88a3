// The devices of this machine, read from sysfs and CPUID. Nothing here initialises HIP.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "platform/target_id.hpp"
#include "support/reason.hpp"
#include "support/settings.hpp"

namespace rocd::impl {

/// x86-64-v4 with AVX512-BF16 and VNNI.
inline constexpr const char* kExtendedLevel = "x86-64-v4-bf16";

struct Cpu {
  std::vector<std::string> levels;  ///< Those it can run, best first: "x86-64-v3", ... "x86-64".
  std::string name;
  uint64_t memory_bytes = 0;
  int usable_threads = 1;  ///< What affinity and the cgroup allow.

  /// The best level that is a standard one. Stored tuning results are filed under it.
  [[nodiscard]] const std::string& arch() const {
    return levels[levels.size() > 1 && levels.front() == kExtendedLevel ? 1 : 0];
  }
};

struct Gpu {
  TargetId target;            ///< As the runtime will report it, after HSA_OVERRIDE_GFX_VERSION.
  std::string physical_arch;  ///< The hardware's processor.
  std::string name;
  std::string pci_address;  ///< "0000:03:00.0"
  std::string uuid;
  uint64_t memory_bytes = 0;
  int wave_size = 0;
  int compute_units = 0;
  bool integrated = false;
  /// Set if no code may be sent to it, as under an override from another generation.
  std::optional<Reason> unusable;
};

struct Machine {
  Cpu cpu;
  std::vector<Gpu> gpus;  ///< The visible ones, in the order that HIP will number them.
  bool wsl = false;       ///< /dev/dxg and no KFD: only the HIP runtime can list the GPUs.
  /// Whatever hides a GPU or will stop the runtime: device nodes, permissions, overrides.
  std::vector<Reason> findings;
  /// The GPUs left after each filter, from sysfs to HIP_VISIBLE_DEVICES, as lines for people.
  std::vector<std::string> visibility_steps;
};

/// Bad or missing files become findings, not errors.
Machine detect_machine(const Settings& settings);

/// Improves names and memory sizes from ROCm SMI, which the caller has loaded with dlopen.
void add_smi_details(void* smi_library, std::vector<Gpu>& gpus);

}  // namespace rocd::impl
