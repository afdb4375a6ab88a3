#include "platform/cpu.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "platform/sysfs.hpp"

namespace rocd::impl {
namespace {

template <class... Positions>
constexpr uint32_t bits(Positions... positions) {
  return ((1U << positions) | ...);
}

/// What each level adds to the one before. All but the last are the x86-64 psABI's.
constexpr struct {
  const char* name;
  X86Features needs;
} kX86Levels[] = {
    {"x86-64", {}},
    // SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2, POPCNT; LAHF.
    {"x86-64-v2", {.leaf1_ecx = bits(0, 9, 13, 19, 20, 23), .extended1_ecx = bits(0)}},
    // FMA, MOVBE, OSXSAVE, AVX, F16C; BMI1, AVX2, BMI2; LZCNT; XMM and YMM state.
    {"x86-64-v3", {bits(12, 22, 27, 28, 29), bits(3, 5, 8), bits(5), bits(1, 2)}},
    // AVX-512 F, DQ, CD, BW, VL; mask and ZMM state.
    {"x86-64-v4", {.leaf7_ebx = bits(16, 17, 28, 30, 31), .xcr0 = bits(5, 6, 7)}},
    // AVX-512 VNNI; AVX-512 BF16.
    {kExtendedLevel, {.leaf7_ecx = bits(11), .leaf7_1_eax = bits(5)}},
};

#if defined(__x86_64__)

struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// Zeros for a leaf that the CPU lacks.
Registers cpuid(unsigned leaf, unsigned subleaf = 0) {
  Registers r;
  __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
  return r;
}

Cpu identify() {
  const Registers leaf7 = cpuid(7);
  X86Features features{.leaf1_ecx = cpuid(1).ecx,
                       .leaf7_ebx = leaf7.ebx,
                       .extended1_ecx = cpuid(0x80000001).ecx,
                       .leaf7_ecx = leaf7.ecx,
                       .leaf7_1_eax = leaf7.eax >= 1 ? cpuid(7, 1).eax : 0};
  if ((features.leaf1_ecx & bit_OSXSAVE) != 0) {
    asm volatile("xgetbv" : "=a"(features.xcr0) : "c"(0) : "edx");
  }
  const Registers words[] = {cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004)};
  char brand[sizeof words];
  std::memcpy(brand, words, sizeof words);
  return {.levels = x86_levels(features), .name = printable(trim(field_text(brand)))};
}

#elif defined(__aarch64__)

Cpu identify() {
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMD) == 0) return {.name = "Arm CPU without Neon"};
  return {.levels = {"aarch64"}, .name = "Arm CPU"};
}

#else

Cpu identify() { return {.name = "CPU"}; }

#endif

uint64_t affinity_count() {
  cpu_set_t sets[8];  // 8192 CPUs, the most that Linux can be built for.
  if (sched_getaffinity(0, sizeof sets, sets) != 0) return 1;
  return static_cast<uint64_t>(CPU_COUNT_S(sizeof sets, sets));
}

std::optional<uint64_t> quota_of(const std::string& directory, bool version2) {
  if (version2) return parse_cpu_quota(read_small_file(directory + "/cpu.max").content);
  return parse_cpu_quota(read_small_file(directory + "/cpu.cfs_quota_us").content + " " +
                         read_small_file(directory + "/cpu.cfs_period_us").content);
}

}  // namespace

std::vector<std::string> x86_levels(const X86Features& features) {
  std::vector<std::string> levels;
  for (const auto& [name, needs] : kX86Levels) {
    const uint32_t missing =
        (needs.leaf1_ecx & ~features.leaf1_ecx) | (needs.leaf7_ebx & ~features.leaf7_ebx) |
        (needs.extended1_ecx & ~features.extended1_ecx) | (needs.xcr0 & ~features.xcr0) |
        (needs.leaf7_ecx & ~features.leaf7_ecx) | (needs.leaf7_1_eax & ~features.leaf7_1_eax);
    if (missing != 0) break;
    levels.emplace(levels.begin(), name);
  }
  return levels;
}

std::optional<uint64_t> parse_cpu_quota(std::string_view quota_and_period) {
  const std::vector<std::string> fields = split(trim(quota_and_period), ' ');
  if (fields.size() != 2) return std::nullopt;
  const uint64_t quota = parse_unsigned(fields[0]).value_or(0);
  const uint64_t period = parse_unsigned(fields[1]).value_or(0);
  if (quota == 0 || period == 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

std::optional<uint64_t> cgroup_cpu_limit(const std::string& sysroot, std::string_view membership) {
  std::optional<uint64_t> limit;
  for (const std::string& line : split(membership, '\n')) {
    const std::vector<std::string> fields = split(line, ':');  // id:controllers:path
    if (fields.size() < 3) continue;
    const bool version2 = fields[1].empty();
    if (!version2 && text(",{},", fields[1]).find(",cpu,") == std::string::npos) continue;
    const std::string mount = sysroot + (version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // A container may have its own cgroup mounted as the root, where this walk ends.
    std::string path = line.substr(fields[0].size() + fields[1].size() + 2);
    while (true) {
      const auto quota = quota_of(mount + path, version2);
      if (quota && (!limit || *quota < *limit)) limit = quota;
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return limit;
}

Cpu detect_cpu(const std::string& sysroot) {
  Cpu cpu = identify();
  const long pages = sysconf(_SC_PHYS_PAGES);
  if (pages > 0) cpu.memory_bytes = static_cast<uint64_t>(pages * sysconf(_SC_PAGESIZE));
  const uint64_t allowed = affinity_count();
  const auto limit = cgroup_cpu_limit(sysroot, read_small_file("/proc/self/cgroup").content);
  cpu.usable_threads = static_cast<int>(std::min(allowed, limit.value_or(allowed)));
  return cpu;
}

}  // namespace rocd::impl
