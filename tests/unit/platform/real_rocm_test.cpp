// Our bindings against the real libraries.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include "environment.hpp"
#include "platform/hip.hpp"
#include "platform/smi.hpp"

// After ours, since HIP 6 renames functions by macro.
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): the real libraries keep memory until exit.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libamdhip64\nleak:libhsa\nleak:librocm_smi64\n";
}

namespace rocd::impl {
namespace {

void* open(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

TEST(RealHip, HasOurMarkerValues) {
  EXPECT_EQ(hip::kPerThreadStream, reinterpret_cast<uintptr_t>(hipStreamPerThread));
  EXPECT_EQ(hip::kLaunchBuffer, reinterpret_cast<uintptr_t>(HIP_LAUNCH_PARAM_BUFFER_POINTER));
  EXPECT_EQ(hip::kLaunchBufferSize, reinterpret_cast<uintptr_t>(HIP_LAUNCH_PARAM_BUFFER_SIZE));
  EXPECT_EQ(hip::kLaunchEnd, reinterpret_cast<uintptr_t>(HIP_LAUNCH_PARAM_END));
}

TEST(RealHip, BindsAndFindsTheGpusThatSysfsPredicts) {
  const Hip hip(open(REAL_HIP));
  EXPECT_EQ(hip.version(), (Version{HIP_VERSION_MAJOR, HIP_VERSION_MINOR, HIP_VERSION_PATCH}));
  const std::vector<Gpu> predicted = detect_machine({}).gpus;
  const std::vector<Gpu> found = hip.gpus();
  ASSERT_EQ(found.size(), predicted.size());
  for (std::size_t i = 0; i < found.size(); ++i) EXPECT_EQ(found[i].target, predicted[i].target);
}

TEST(RealHip, TheStandinHasItsErrorNamesAndVersionNodes) {
  void* real = open(REAL_HIP);
  void* standin = open(standin_hip_path(HIP_VERSION_MAJOR));
  const Hip theirs(real);
  const Hip ours(standin);
  int named = 0;
  for (int error = 0; error < 1000; ++error) {
    if (std::string_view(ours.hipGetErrorName(error)) == "hipErrorUnknown") continue;
    ++named;
    EXPECT_STREQ(ours.hipGetErrorName(error), theirs.hipGetErrorName(error));
  }
  EXPECT_GT(named, 10);

#define REQUIRED_NAME(required, result, name, parameters) (required) ? #name : "hipInit",
  for (const char* name : {ROCD_HIP_FUNCTIONS(REQUIRED_NAME)}) {
    for (const char* node : {"hip_4.2", "hip_4.3"}) {
      EXPECT_EQ(dlvsym(standin, name, node) != nullptr, dlvsym(real, name, node) != nullptr)
          << name;
    }
  }
}

TEST(RealSmi, ExportsWhatWeNeed) {
  void* smi = open(REAL_SMI);
#define EXPECT_EXPORTED(required, name, parameters) \
  EXPECT_TRUE(!(required) || dlsym(smi, #name) != nullptr) << #name;
  ROCD_SMI_FUNCTIONS(EXPECT_EXPORTED)
}

TEST(RealSmi, StaysSilentWithNoGpuAndLeavesAnUnknownOneAlone) {
  std::vector<Gpu> gpus;
  testing::internal::CaptureStderr();
  add_smi_details(open(REAL_SMI), gpus);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");

  gpus.push_back({.name = "made up", .pci_address = "ffff:ff:1f.7"});
  add_smi_details(open(REAL_SMI), gpus);
  EXPECT_EQ(gpus[0].name, "made up");
}

}  // namespace
}  // namespace rocd::impl
