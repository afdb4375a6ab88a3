// The Hip class, over the stand-in of each major version.
#include "platform/hip.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include "environment.hpp"
#include "standin_hip.hpp"
#include "support/error.hpp"

#define STANDIN(name) reinterpret_cast<decltype(&(name))>(dlsym(library_, #name))

namespace rocd::impl {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Property;
using testing::Throws;

class HipRuntime : public testing::TestWithParam<int> {
 protected:
  static void* open(int major) {
    clear_rocm_variables();
    setenv("ROCM_DISPATCH_SYSROOT", kFourGpus, 1);
    setenv("STANDIN_HIP_ORDER", "2,0,1,3", 1);
    return dlopen(standin_hip_path(major).c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  int current_device() const {
    int device = -1;
    hip_.hipGetDevice(&device);
    return device;
  }

  void* library_ = open(GetParam());
  Hip hip_{library_};
};

TEST_P(HipRuntime, ReportsItsVersionAndOptionalEntryPoints) {
  const Version expected[] = {{5, 2, 21153}, {6, 3, 42134}, {7, 0, 51831}};
  EXPECT_EQ(hip_.version(), expected[GetParam() - 5]);
  EXPECT_EQ(hip_.hipStreamGetDevice != nullptr, GetParam() >= 6);
  EXPECT_EQ(hip_.hipGetDevicePropertiesR0600 != nullptr, GetParam() >= 6);
}

TEST_P(HipRuntime, BindingAsksForTheVersionAndNothingElse) {
  const int64_t before = STANDIN(standin_hip_calls)(nullptr);
  const Hip again(library_);
  EXPECT_EQ(STANDIN(standin_hip_calls)(nullptr), before + 1);
}

TEST_P(HipRuntime, ListsTheGpusOfSysfsInItsOwnOrder) {
  const std::vector<Gpu> predicted = detect_machine({.sysroot = kFourGpus}).gpus;
  const std::vector<Gpu> gpus = hip_.gpus();
  ASSERT_EQ(gpus.size(), 4);
  EXPECT_EQ(gpus[1].target.str(), "gfx942:sramecc+:xnack-");
  const auto facts = [](const Gpu& g) {
    return text("{} {} {} {} {} {} {} {}", g.target.str(), g.physical_arch, g.name, g.pci_address,
                g.memory_bytes, g.wave_size, g.compute_units, g.integrated);
  };
  const std::size_t order[] = {2, 0, 1, 3};
  for (std::size_t i = 0; i < 4; ++i) EXPECT_EQ(facts(gpus[i]), facts(predicted.at(order[i])));
}

TEST_P(HipRuntime, CountsComputeUnitsAlsoWhereItDoesNotPairThem) {
  const int paired = hip_.gpus().at(2).compute_units;
  setenv("GPU_ENABLE_WGP_MODE", "0", 1);
  EXPECT_EQ(hip_.gpus().at(2).compute_units, paired);
}

TEST_P(HipRuntime, NoDeviceIsAnEmptyListButOtherErrorsAreThrown) {
  STANDIN(standin_hip_fail)("hipGetDeviceCount", 1, standin_hip::kNoDevice);
  EXPECT_TRUE(hip_.gpus().empty());
  EXPECT_EQ(hip_.hipPeekAtLastError(), 0);
  STANDIN(standin_hip_fail)("hipDeviceGetPCIBusId", 2, standin_hip::kUnknown);
  EXPECT_THAT([&] { return hip_.gpus(); },
              Throws<Error>(Property(&Error::status, ROCD_RUNTIME_ERROR)));
}

TEST_P(HipRuntime, AFailureNamesTheActionAndIsNotLeftForTheHost) {
  void* pointer = nullptr;
  EXPECT_THAT([&] { hip_.check(hip_.hipMalloc(&pointer, SIZE_MAX), "making room"); },
              Throws<Error>(AllOf(Property(&Error::status, ROCD_OUT_OF_MEMORY),
                                  Property(&Error::what, HasSubstr("hipErrorOutOfMemory")),
                                  Property(&Error::what, HasSubstr("making room")))));
  EXPECT_EQ(hip_.hipPeekAtLastError(), 0);
}

TEST_P(HipRuntime, OnlyHip7KeepsAnErrorAcrossASuccessfulCall) {
  EXPECT_EQ(hip_.hipSetDevice(9), standin_hip::kInvalidDevice);
  {
    const CurrentDevice device(hip_, 1);
  }
  EXPECT_EQ(hip_.hipGetLastError(), GetParam() == 7 ? standin_hip::kInvalidDevice : 0);
}

TEST_P(HipRuntime, TheCurrentDeviceIsRestoredWhateverHappens) {
  hip_.hipSetDevice(1);
  for (const int wanted : {1, 2}) {
    {
      const CurrentDevice device(hip_, wanted);
      EXPECT_EQ(current_device(), wanted);
      hip_.hipSetDevice(0);
    }
    EXPECT_EQ(current_device(), 1);
  }
  EXPECT_THROW(CurrentDevice(hip_, 4), Error);
  EXPECT_EQ(current_device(), 1);
}

TEST_P(HipRuntime, TellsHostMemoryFromDeviceMemory) {
  char* memory = nullptr;
  ASSERT_EQ(hip_.hipMalloc(reinterpret_cast<void**>(&memory), 64), 0);
  EXPECT_FALSE(hip_.is_unknown_memory(memory + 63));
  EXPECT_TRUE(hip_.is_unknown_memory(&memory) && hip_.needs_known_memory(0));
  for (const char* query : {"hipPointerGetAttributes", "hipDeviceGetAttribute"}) {
    STANDIN(standin_hip_fail)(query, 1, standin_hip::kUnknown);
    EXPECT_FALSE(hip_.is_unknown_memory(&memory) && hip_.needs_known_memory(0))
        << "HIP could not tell";
    EXPECT_EQ(hip_.hipPeekAtLastError(), 0);
  }
  hip_.hipFree(memory);
}

TEST_P(HipRuntime, SeesACaptureUnlessItWouldLeaveKernelsOut) {
  void* stream = nullptr;
  void* graph = nullptr;
  ASSERT_EQ(hip_.hipStreamCreateWithFlags(&stream, 0), 0);
  EXPECT_FALSE(hip_.is_capturing(stream));
  ASSERT_EQ(STANDIN(hipStreamBeginCapture)(stream, standin_hip::kCaptureGlobal), 0);
  if (GetParam() == 5) {
    EXPECT_THAT([&] { return hip_.is_capturing(stream); },
                Throws<Error>(AllOf(Property(&Error::status, ROCD_UNSUPPORTED),
                                    Property(&Error::what, HasSubstr("HIP 5.2")))));
  } else {
    EXPECT_TRUE(hip_.is_capturing(stream));
    EXPECT_TRUE(hip_.is_capturing(nullptr));
  }
  EXPECT_EQ(hip_.hipPeekAtLastError(), 0);
  EXPECT_EQ(STANDIN(hipStreamEndCapture)(stream, &graph), 0);
  EXPECT_FALSE(hip_.is_capturing(nullptr));
}

INSTANTIATE_TEST_SUITE_P(Major, HipRuntime, testing::Values(5, 6, 7));

TEST(HipLibrary, OneWithoutHipsEntryPointsIsDeclined) {
  EXPECT_THAT([] { return Hip(dlopen("libm.so.6", RTLD_NOW)); },
              testing::ThrowsMessage<Declined>(HasSubstr("hipRuntimeGetVersion")));
}

}  // namespace
}  // namespace rocd::impl
