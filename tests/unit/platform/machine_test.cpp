#include "platform/machine.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "environment.hpp"
#include "platform/arch.hpp"
#include "platform/cpu.hpp"
#include "support/descriptor.hpp"

namespace rocd::impl {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kNodes = "sys/devices/virtual/kfd/kfd/topology/nodes/";

class Detection : public testing::Test {
 protected:
  Detection() : root_(testing::TempDir() + "rocd-XXXXXX") {
    EXPECT_NE(mkdtemp(root_.data()), nullptr);
    clear_rocm_variables();
  }
  ~Detection() override { fs::remove_all(root_); }

  fs::path path(const std::string& name) const { return fs::path(root_) / name; }

  void write(const std::string& name, const std::string& content = "") const {
    fs::create_directories(path(name).parent_path());
    std::ofstream(path(name)) << content;
  }

  /// Node 0 is a CPU. GPU n is node n + 1, on bus n + 1, with render node 128 + n.
  void install(const std::vector<std::string>& archs,
               const std::string& more_properties = "") const {
    write("dev/kfd");
    write(kNodes + "0/properties", "cpu_cores_count 8\nsimd_count 0\n");
    for (std::size_t n = 0; n < archs.size(); ++n) {
      const GfxVersion v = GfxVersion::of_processor(archs[n]).value();
      write(text("dev/dri/renderD{}", 128 + n));
      write(text("{}{}/properties", kNodes, n + 1),
            text("simd_count 16\nsimd_per_cu 2\ngfx_target_version {}\nlocation_id {}\n"
                 "drm_render_minor {}\nunique_id {}\n{}",
                 v.major * 10000 + v.minor * 100 + v.stepping, (n + 1) << 8, 128 + n, 0xab0 + n,
                 more_properties));
    }
  }

  Machine detect() const { return detect_machine({.sysroot = root_}); }

  std::vector<std::string> targets() const {
    std::vector<std::string> result;
    for (const Gpu& gpu : detect().gpus) result.push_back(gpu.target.str());
    return result;
  }

  Reason only_finding() const {
    const std::vector<Reason> findings = detect().findings;
    EXPECT_EQ(findings.size(), 1);
    return findings.empty() ? Reason{} : findings[0];
  }

  std::string root_;
};

TEST_F(Detection, AMachineWithNoAmdGpuHasNothingWrong) {
  write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
  write("sys/bus/pci/devices/0000:01:00.0/class", "0x030000\n");
  write("sys/bus/pci/devices/0000:02:00.1/vendor", "0x1002\n");
  write("sys/bus/pci/devices/0000:02:00.1/class", "0x040300\n");
  EXPECT_THAT(targets(), IsEmpty());
  EXPECT_THAT(detect().findings, IsEmpty());
  EXPECT_FALSE(detect().wsl);
}

TEST_F(Detection, ACardWithoutItsDriverIsAFindingExceptUnderWsl) {
  write("sys/bus/pci/devices/0000:03:00.0/vendor", "0x1002\n");
  write("sys/bus/pci/devices/0000:03:00.0/class", "0x120000\n");
  EXPECT_EQ(only_finding().code, "driver_not_loaded");
  write("dev/dxg");
  EXPECT_TRUE(detect().wsl);
  EXPECT_THAT(detect().findings, IsEmpty());
}

TEST_F(Detection, WslMayHaveATopologyWithOnlyItsCpu) {
  install({});
  EXPECT_FALSE(detect().wsl);
  write("dev/dxg");
  EXPECT_TRUE(detect().wsl);
}

TEST_F(Detection, LeavesTheDriverUnopened) {
  install({"gfx1100"});
  fs::remove(path("dev/kfd"));
  ASSERT_EQ(mkfifo(path("dev/kfd").c_str(), 0600), 0);  // A plain file would be read.
  const Descriptor events(inotify_init1(IN_NONBLOCK));
  ASSERT_GE(inotify_add_watch(events.get(), path("dev/kfd").c_str(), IN_OPEN), 0);
  EXPECT_THAT(targets(), ElementsAre("gfx1100"));
  inotify_event event;
  EXPECT_EQ(read(events.get(), &event, sizeof event), -1);
}

TEST_F(Detection, DescribesAGpu) {
  install({"gfx90a"}, "capability 67108864\ndomain 2\n");
  write(kNodes + "1/name", "aldebaran\n");
  write(kNodes + "1/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 68719476736\n");
  write(kNodes + "1/mem_banks/1/properties", "heap_type 2\nsize_in_bytes 1\n");
  write(kNodes + "1/mem_banks/2/properties", "heap_type 0\nsize_in_bytes 999\n");
  const Gpu gpu = detect().gpus.at(0);
  EXPECT_EQ(gpu.target.str(), "gfx90a:sramecc+:xnack-");
  EXPECT_EQ(gpu.physical_arch, "gfx90a");
  EXPECT_EQ(gpu.name, "aldebaran");
  EXPECT_EQ(gpu.pci_address, "0002:01:00.0");
  EXPECT_EQ(gpu.uuid, "GPU-0000000000000ab0");
  EXPECT_EQ(gpu.memory_bytes, 68719476737);
  EXPECT_EQ(gpu.wave_size, 64);
  EXPECT_EQ(gpu.compute_units, 8);
  EXPECT_FALSE(gpu.integrated);
  EXPECT_THAT(detect().findings, IsEmpty());
}

TEST_F(Detection, PrefersAProductNameAndKeepsItText) {
  install({"gfx1100"});
  write(kNodes + "1/name", "ip discovery\n");
  EXPECT_EQ(detect().gpus.at(0).name, "AMD gfx1100");
  write("sys/class/drm/renderD128/device/product_name", "Card\x1b[2J\n");
  EXPECT_EQ(detect().gpus.at(0).name, "Card\\x1b[2J");
}

TEST_F(Detection, XnackIsOnOnlyIfEveryGpuOfTheProcessCanHaveIt) {
  const struct {
    std::vector<std::string> archs;
    const char* variable;
    const char* noretry;
    bool on;
  } cases[] = {
      {{"gfx942", "gfx90a"}, "1", "-1", true},  {{"gfx942", "gfx90a"}, "", "-1", false},
      {{"gfx942", "gfx90a"}, "", "0", true},    {{"gfx942", "gfx90a"}, "0", "0", false},
      {{"gfx942", "gfx1100"}, "1", "0", false}, {{"gfx1010", "gfx942"}, "1", "0", false},
      {{"gfx908", "gfx942"}, "1", "-1", false}, {{"gfx908", "gfx942"}, "1", "0", true},
      {{"gfx902", "gfx902"}, "", "-1", true},   {{"gfx902", "gfx902"}, "1", "1", false},
  };
  setenv("ROCR_VISIBLE_DEVICES", "0", 1);  // The driver knows nothing of this.
  for (const auto& [archs, variable, noretry, on] : cases) {
    install(archs);
    setenv("HSA_XNACK", variable, 1);
    write("sys/module/amdgpu/parameters/noretry", noretry);
    EXPECT_THAT(targets(), ElementsAre(HasSubstr(on ? "xnack+" : "xnack-")))
        << join(archs) << " HSA_XNACK=" << variable << " noretry=" << noretry;
  }
}

TEST_F(Detection, AVariableOutranksTheDriverOnSramEcc) {
  install({"gfx942", "gfx1100"});
  setenv("HSA_ENABLE_SRAMECC", "1", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx942:sramecc+:xnack-", "gfx1100"));
  install({"gfx942"}, "capability 67108864\n");
  setenv("HSA_ENABLE_SRAMECC", "0", 1);
  EXPECT_EQ(targets().at(0), "gfx942:sramecc-:xnack-");
}

TEST_F(Detection, OrdersNodesByNumberAndMarksIntegratedGpus) {
  std::vector<std::string> archs(11, "gfx1100");
  archs[9] = "gfx1036";
  install(archs);
  EXPECT_EQ(targets(), archs);
  EXPECT_TRUE(detect().gpus.at(9).integrated);
  EXPECT_EQ(detect().gpus.at(9).wave_size, 32);
}

TEST_F(Detection, KnowsEveryApuAsOne) {
  for (const char* arch : {"gfx90c", "gfx1013", "gfx1103", "gfx1151", "gfx1154", "gfx1170"}) {
    install({arch});
    EXPECT_TRUE(detect().gpus.at(0).integrated) << arch;
  }
  for (const auto& [id, is_mi300a] : {std::pair{0x74a0, true}, {0x74a1, false}}) {
    install({"gfx942"}, text("device_id {}\n", id));
    EXPECT_EQ(detect().gpus.at(0).integrated, is_mi300a);
  }
}

TEST_F(Detection, TellsDeviceNodeFaultsApart) {
  install({"gfx1100"});
  const auto diagnosis = [&] { return targets().empty() ? only_finding().code : "usable"; };
  write("dev/dri/renderD128", "EACCES");
  EXPECT_EQ(diagnosis(), "render_node_unopenable");
  fs::remove(path("dev/dri/renderD128"));
  EXPECT_EQ(diagnosis(), "render_node_missing");
  write("dev/kfd", "EPERM");
  EXPECT_EQ(diagnosis(), "kfd_unopenable");
  EXPECT_EQ(only_finding().fix, "docker run --device=/dev/kfd ...");
  fs::remove(path("dev/kfd"));
  EXPECT_EQ(diagnosis(), "kfd_missing");
}

TEST_F(Detection, APermissionFaultNamesTheGroup) {
  install({"gfx1100"});
  write("dev/kfd", "EACCES");
  const gid_t group = geteuid() == 0 ? 993 : getegid();
  ASSERT_EQ(chown(path("dev/kfd").c_str(), geteuid(), group), 0);
  EXPECT_THAT(only_finding().message, HasSubstr(text("belongs to group {}", group)));
  EXPECT_THAT(only_finding().fix, HasSubstr(text("usermod -aG {} ", group)));
}

TEST_F(Detection, WithheldGpusAreSkippedButAForbiddenOneStopsAll) {
  install({"gfx1030", "gfx1031", "gfx1100", "gfx1201"});
  fs::remove(path("dev/dri/renderD128"));
  write("dev/dri/renderD129", "EPERM");
  setenv("HSA_OVERRIDE_GFX_VERSION_1", "11.0.2", 1);  // Nodes are renumbered without the two.
  EXPECT_THAT(targets(), ElementsAre("gfx1102", "gfx1201"));
  EXPECT_THAT(detect().findings, IsEmpty());
  write("dev/dri/renderD131", "EACCES");
  EXPECT_THAT(targets(), IsEmpty());
  EXPECT_THAT(only_finding().message, HasSubstr("/dev/dri/renderD131"));
}

TEST_F(Detection, BadTopologyFilesAreFindings) {
  install({"gfx1100", "gfx1201"});
  write(kNodes + "1/properties", "simd_count 4\ndrm_render_minor 128\ndevice_id 4660\n");
  EXPECT_THAT(targets(), ElementsAre("gfx1201"));
  EXPECT_EQ(only_finding().code, "arch_unknown");
  fs::remove(path(kNodes + "1/properties"));
  EXPECT_THAT(targets(), IsEmpty());
  EXPECT_EQ(only_finding().code, "topology_unreadable");
}

TEST_F(Detection, AGpuWithNoProcessorIsCountedByTheFirstListAlone) {
  install({"gfx1030", "gfx1100", "gfx1201"});
  write(kNodes + "1/properties", "simd_count 4\ndrm_render_minor 128\n");
  setenv("ROCR_VISIBLE_DEVICES", "0,1", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1100"));
  setenv("HIP_VISIBLE_DEVICES", "0", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1100"));
}

TEST_F(Detection, APipeOrAnEndlessFileDoesNotHang) {
  install({"gfx1100"});
  ASSERT_EQ(mkfifo(path(kNodes + "1/name").c_str(), 0600), 0);
  fs::create_symlink("/dev/zero", path(kNodes + "1/gpu_id"));
  EXPECT_THAT(targets(), ElementsAre("gfx1100"));
}

TEST_F(Detection, VisibilityListsCompose) {
  install({"gfx1030", "gfx1100", "gfx1201"});
  setenv("ROCR_VISIBLE_DEVICES", "2,GPU-0000000000000AB0", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1201", "gfx1030"));
  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1030"));
  setenv("HIP_VISIBLE_DEVICES", "0", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1201"));
  EXPECT_THAT(detect().findings, IsEmpty());
  setenv("HIP_VISIBLE_DEVICES", "", 1);
  EXPECT_THAT(targets(), IsEmpty());
  EXPECT_EQ(only_finding().fix, "unset HIP_VISIBLE_DEVICES");
}

TEST_F(Detection, TheSameIndexAtBothLevelsHidesEverything) {
  install(std::vector<std::string>(8, "gfx942"));
  setenv("ROCR_VISIBLE_DEVICES", "1", 1);
  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  EXPECT_EQ(only_finding().code, "all_gpus_hidden");
  EXPECT_THAT(detect().visibility_steps,
              ElementsAre(HasSubstr("sysfs lists"), HasSubstr("7 = gfx942 at 0000:08:00.0"),
                          "ROCR_VISIBLE_DEVICES=`1` leaves: 0 = gfx942 at 0000:02:00.0",
                          "CUDA_VISIBLE_DEVICES=`1` leaves: none"));
}

TEST_F(Detection, AListThatIsCutShortIsAFinding) {
  install({"gfx1030", "gfx1100"});
  setenv("HIP_VISIBLE_DEVICES", "1, 0", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1100"));
  EXPECT_EQ(only_finding().code, "visibility_list_cut");
  EXPECT_THAT(only_finding().message, HasSubstr("ignores ` 0`"));
}

TEST_F(Detection, AnOverrideWithinAGenerationIsFine) {
  install({"gfx1031"});
  setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0", 1);
  const Gpu gpu = detect().gpus.at(0);
  EXPECT_EQ(gpu.target.str(), "gfx1030");
  EXPECT_EQ(gpu.physical_arch, "gfx1031");
  EXPECT_FALSE(gpu.unusable);
  EXPECT_THAT(detect().findings, IsEmpty());
  setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.9", 1);
  EXPECT_EQ(only_finding().code, "override_unknown_arch");
}

TEST_F(Detection, AMalformedOverrideKeepsTheRealArchAndSaysWhatToSet) {
  install({"gfx1103", "gfx1100"});
  for (const auto& [value, fix] : {std::pair{"", "unset HSA_OVERRIDE_GFX_VERSION"},
                                   {"gfx1103", "export HSA_OVERRIDE_GFX_VERSION=11.0.3"},
                                   {"\"11.0.0\"", "export HSA_OVERRIDE_GFX_VERSION=11.0.0"},
                                   {"11.0", "export HSA_OVERRIDE_GFX_VERSION=11.0.0"}}) {
    setenv("HSA_OVERRIDE_GFX_VERSION", value, 1);
    EXPECT_THAT(targets(), ElementsAre("gfx1103", "gfx1100"));
    EXPECT_EQ(only_finding().code, "override_malformed");
    EXPECT_EQ(only_finding().fix, fix);
  }
}

TEST_F(Detection, AnEmptyOverrideForANodeLeavesItToTheGeneralOne) {
  install({"gfx1031"});
  setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0", 1);
  setenv("HSA_OVERRIDE_GFX_VERSION_1", "", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1030"));
  EXPECT_EQ(only_finding().fix, "unset HSA_OVERRIDE_GFX_VERSION_1");
}

TEST_F(Detection, AnOverrideToAnotherMajorIsSaidToStopNewRuntimesEvenIfTheGpuIsHidden) {
  install({"gfx1031", "gfx90c"});
  setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0", 1);
  EXPECT_THAT(only_finding().message, HasSubstr("HIP 7.13"));
  setenv("ROCR_VISIBLE_DEVICES", "0", 1);
  EXPECT_THAT(detect().visibility_steps, Contains(HasSubstr("HIP 7.13")).Times(1));
}

TEST_F(Detection, AnOverrideAcrossGenerationsDisablesThatGpuAlone) {
  install({"gfx1201", "gfx1151"});
  setenv("HSA_OVERRIDE_GFX_VERSION", "12.0.1", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1201", "gfx1201"));
  EXPECT_FALSE(detect().gpus.at(0).unusable);
  EXPECT_EQ(detect().gpus.at(1).unusable.value().code, "override_other_generation");
  EXPECT_THAT(only_finding().fix, HasSubstr("export HSA_OVERRIDE_GFX_VERSION_2=11.5.1"));

  setenv("HSA_OVERRIDE_GFX_VERSION_2", "11.5.1", 1);
  EXPECT_THAT(targets(), ElementsAre("gfx1201", "gfx1151"));
  EXPECT_THAT(detect().findings, IsEmpty());
}

TEST_F(Detection, TheTightestCgroupQuotaWins) {
  write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root_, "0::/a/b\n"), 3);
  EXPECT_EQ(cgroup_cpu_limit(root_, "0::/\n"), 8);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root_, "4:cpu,cpuacct:/docker/not:mounted\n"), 2);
  EXPECT_EQ(cgroup_cpu_limit(root_, "3:cpuset:/\nnonsense"), std::nullopt);
}

TEST_F(Detection, AffinityLimitsThreads) {
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  EXPECT_EQ(detect().cpu.usable_threads, CPU_COUNT(&before));
  cpu_set_t one = {};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(detect().cpu.usable_threads, 1);
  sched_setaffinity(0, sizeof before, &before);
}

TEST_F(Detection, CpuLevelsAgreeWithTheCompilersRuntime) {
  const Cpu cpu = detect().cpu;
  EXPECT_GT(cpu.memory_bytes, 0);
#if defined(__x86_64__)
  EXPECT_EQ(std::ranges::count(cpu.levels, "x86-64-v3") == 1, __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(cpu.arch() == "x86-64-v4", __builtin_cpu_supports("avx512vl") != 0);
  EXPECT_EQ(cpu.levels.at(0) == "x86-64-v4-bf16",
            __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni"));
  EXPECT_THAT(cpu.levels, Contains("x86-64"));
#else
  EXPECT_THAT(cpu.levels, Contains("aarch64"));
#endif
}

TEST(Smi, MatchesByPciAddressAndKeepsWhatItCannotImprove) {
  void* smi = dlopen(STANDIN_SMI, RTLD_NOW);
  ASSERT_NE(smi, nullptr);
  std::vector<Gpu> gpus = {{.name = "a", .pci_address = "0000:03:00.0"},
                           {.name = "b", .pci_address = "0000:04:00.0", .memory_bytes = 5},
                           {.name = "c", .pci_address = "0001:03:00.0"}};
  add_smi_details(smi, gpus);
  EXPECT_EQ(gpus[0].name, "Stand-in \\x1b card");
  EXPECT_EQ(gpus[0].memory_bytes, 1001);
  EXPECT_EQ(gpus[1].name, "b");
  EXPECT_EQ(gpus[1].memory_bytes, 5);
  EXPECT_EQ(gpus[2].name, "c");

  uint32_t count = 0;
  const auto devices = reinterpret_cast<int (*)(uint32_t*)>(dlsym(smi, "rsmi_num_monitor_devices"));
  EXPECT_NE(devices(&count), 0) << "SMI was left initialised";
}

TEST(Smi, ALibraryWithoutItsEntryPointsChangesNothing) {
  std::vector<Gpu> gpus = {{.name = "a", .pci_address = "0000:03:00.0"}};
  add_smi_details(dlopen("libm.so.6", RTLD_NOW), gpus);
  EXPECT_EQ(gpus[0].name, "a");
}

}  // namespace
}  // namespace rocd::impl
