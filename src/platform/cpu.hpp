#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/machine.hpp"

namespace rocd::impl {

Cpu detect_cpu(const std::string& sysroot);

/// The CPUID words that decide the x86-64 level, and the registers that the kernel saves.
struct X86Features {
  uint32_t leaf1_ecx = 0;
  uint32_t leaf7_ebx = 0;
  uint32_t extended1_ecx = 0;
  uint32_t xcr0 = 0;
  uint32_t leaf7_ecx = 0;
  uint32_t leaf7_1_eax = 0;
};

/// Best first.
std::vector<std::string> x86_levels(const X86Features& features);

/// Whole CPUs, rounded up, from "QUOTA PERIOD" as in cpu.max. Nothing if unlimited.
std::optional<uint64_t> parse_cpu_quota(std::string_view quota_and_period);

/// The tightest quota, v1 or v2, on the cgroups in `membership` (the text of /proc/self/cgroup)
/// and their ancestors.
std::optional<uint64_t> cgroup_cpu_limit(const std::string& sysroot, std::string_view membership);

}  // namespace rocd::impl
