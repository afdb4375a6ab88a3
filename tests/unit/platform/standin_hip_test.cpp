// Other tests rely on the stand-in HIP to catch mistakes. These show that it does.
#include "standin_hip.hpp"

#include <elf.h>
#include <gtest/gtest.h>

#include <string>
#include <thread>

#include "environment.hpp"

namespace standin_hip {
namespace {

/// All that the stand-in reads of a code object.
struct CodeObject {
  explicit CodeObject(uint32_t flags)
      : header{.e_ident = {0x7f, 'E', 'L', 'F'},
               .e_machine = 224,
               .e_shoff = sizeof(CodeObject),
               .e_flags = flags} {}

  Elf64_Ehdr header;
  char names[32] = "count.kd\0device_only.kd";
};

class StandinHip : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    clear_rocm_variables();
    setenv("ROCM_DISPATCH_SYSROOT", kFourGpus, 1);
    setenv("STANDIN_HIP_HOST_KERNELS", HOST_KERNELS, 1);
    ASSERT_EQ(hipSetDevice(0), 0);
    ASSERT_EQ(hipMalloc(reinterpret_cast<void**>(&word_), sizeof *word_), 0);
    ASSERT_EQ(hipStreamCreateWithFlags(&stream_, 1), 0);
  }

  void TearDown() override {
    EXPECT_EQ(hipStreamDestroy(stream_), 0);
    EXPECT_EQ(hipFree(word_), 0);
    EXPECT_EQ(standin_hip_live("allocations"), 0);
  }

  uint32_t read(void* stream) const {
    uint32_t value = 0;
    EXPECT_EQ(hipMemcpyAsync(&value, word_, sizeof value, kDeviceToHost, stream), 0);
    EXPECT_EQ(hipStreamSynchronize(stream), 0);
    return value;
  }

  void store(void* stream, uint32_t value) const {
    EXPECT_EQ(hipMemcpyAsync(word_, &value, sizeof value, kHostToDevice, stream), 0);
  }

  int launch(void* function, unsigned grid, unsigned block,
             std::size_t size = sizeof(void*)) const {
    uint32_t* argument = word_;
    void* extra[] = {reinterpret_cast<void*>(1), &argument, reinterpret_cast<void*>(2), &size,
                     reinterpret_cast<void*>(3)};
    return hipModuleLaunchKernel(function, grid, 2, 1, block, 1, 1, 0, stream_, nullptr, extra);
  }

  uint32_t* word_ = nullptr;
  void* stream_ = nullptr;
};

TEST_F(StandinHip, MemoryIsGarbageAndOutOfTheHostsReach) {
  EXPECT_EQ(read(stream_), UINT32_MAX);
  EXPECT_DEATH(*static_cast<volatile uint32_t*>(word_) = 1, "");
}

TEST_F(StandinHip, AWritePastAnAllocationIsFatal) {
  EXPECT_DEATH((enqueue(stream_, [&] { word_[1] = 0; }), hipFree(word_)),
               "outside an allocation|AddressSanitizer");
}

TEST_F(StandinHip, RangesHaveBoundsAndADevice) {
  char host[8] = {};
  EXPECT_EQ(hipMemcpyAsync(word_, host, 5, kHostToDevice, stream_), kInvalidValue);
  EXPECT_EQ(hipMemcpyAsync(word_, host, 4, kDeviceToHost, stream_), kInvalidValue);
  EXPECT_EQ(hipMemsetAsync(host, 0, 4, stream_), kInvalidValue);
  EXPECT_EQ(hipFree(host), kInvalidValue);
  EXPECT_TRUE(standin_hip_is_device_range(word_, 4));
  EXPECT_FALSE(standin_hip_is_device_range(word_, 5));
  std::thread([&] {
    EXPECT_EQ(hipPeekAtLastError(), 0);
    hipSetDevice(1);
    EXPECT_STREQ(standin_hip_arch(), "gfx1100");
    EXPECT_FALSE(standin_hip_is_device_range(word_, 4));
  }).join();
  EXPECT_STREQ(standin_hip_arch(), "gfx942");
}

TEST_F(StandinHip, StreamsAreUnorderedUntilAnEventOrdersThem) {
  store(stream_, 7);
  EXPECT_EQ(read(nullptr), UINT32_MAX);
  void* event = nullptr;
  ASSERT_EQ(hipEventCreateWithFlags(&event, 2), 0);
  EXPECT_EQ(hipEventRecord(event, stream_), 0);
  store(stream_, 8);
  EXPECT_EQ(hipStreamWaitEvent(nullptr, event, 0), 0);
  EXPECT_EQ(hipEventDestroy(event), 0);
  EXPECT_EQ(read(nullptr), 7);
  EXPECT_EQ(read(stream_), 8);
}

TEST_F(StandinHip, TheNullStreamOrdersWithBlockingStreams) {
  void* blocking = nullptr;
  ASSERT_EQ(hipStreamCreateWithFlags(&blocking, 0), 0);
  store(blocking, 1);
  EXPECT_EQ(read(nullptr), 1);
  store(nullptr, 2);
  EXPECT_EQ(read(blocking), 2);
  EXPECT_EQ(hipStreamDestroy(blocking), 0);
  EXPECT_EQ(hipStreamSynchronize(blocking), kInvalidHandle);
}

TEST_F(StandinHip, AGraphRunsOnlyWhenLaunchedAndEachTime) {
  void* graph = nullptr;
  void* executable = nullptr;
  store(stream_, 10);
  ASSERT_EQ(hipStreamBeginCapture(stream_, kCaptureGlobal), 0);
  EXPECT_EQ(enqueue(stream_, [&] { ++*word_; }), 0);
  ASSERT_EQ(hipStreamEndCapture(stream_, &graph), 0);
  ASSERT_EQ(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0), 0);
  EXPECT_EQ(hipGraphDestroy(graph), 0);
  EXPECT_EQ(read(stream_), 10);
  for (int replay = 0; replay < 2; ++replay) EXPECT_EQ(hipGraphLaunch(executable, stream_), 0);
  EXPECT_EQ(hipGraphExecDestroy(executable), 0);
  EXPECT_EQ(read(stream_), 12);
}

TEST_F(StandinHip, AllocatingOrSynchronizingSpoilsACapture) {
  for (int mistake = 0; mistake < 3; ++mistake) {
    void* pointer = nullptr;
    ASSERT_EQ(hipStreamBeginCapture(stream_, kCaptureThreadLocal), 0);
    EXPECT_EQ(mistake == 0   ? hipMalloc(&pointer, 1)
              : mistake == 1 ? hipFree(word_)
                             : hipStreamSynchronize(stream_),
              kCaptureUnsupported);
    EXPECT_EQ(hipMemsetAsync(word_, 0, 4, stream_), kCaptureInvalidated);
    EXPECT_EQ(hipStreamEndCapture(stream_, &pointer), kCaptureInvalidated);
  }
}

TEST_F(StandinHip, FailsOnCueAndCountsCalls) {
  const int64_t before = standin_hip_calls("hipSetDevice");
  standin_hip_fail(nullptr, 2, kUnknown);
  EXPECT_EQ(hipSetDevice(0), 0);
  EXPECT_STREQ(standin_hip_failed_call(), "");
  EXPECT_EQ(hipSetDevice(0), kUnknown);
  EXPECT_STRNE(standin_hip_failed_call(), "");
  EXPECT_EQ(hipSetDevice(0), 0);
  EXPECT_EQ(standin_hip_calls("hipSetDevice"), before + 3);

  void* pointer = nullptr;
  standin_hip_limit_memory(100);
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_EQ(hipMemGetInfo(&free, &total), 0);
  EXPECT_EQ(free, 96);
  EXPECT_EQ(total, std::size_t{16} << 30);
  EXPECT_EQ(hipMalloc(&pointer, 97), kOutOfMemory);
  EXPECT_EQ(hipMalloc(&pointer, 96), 0);
  EXPECT_EQ(standin_hip_live("bytes"), 100);
  EXPECT_EQ(hipFree(pointer), 0);
  standin_hip_limit_memory(UINT64_MAX);
}

TEST_F(StandinHip, AModuleMustFitTheDevice) {
  void* module = nullptr;
  const CodeObject gfx1100(0x41);
  const CodeObject gfx942_with_xnack(0x34c);
  EXPECT_EQ(hipModuleLoadData(&module, &gfx1100), kNoBinaryForGpu);
  EXPECT_EQ(hipModuleLoadData(&module, &gfx942_with_xnack), kNoBinaryForGpu);
  EXPECT_EQ(hipModuleLoadData(&module, "not a code object"), kInvalidImage);
}

TEST_F(StandinHip, LaunchesTheHostBuildWithinHipsLimits) {
  void* module = nullptr;
  void* function = nullptr;
  const CodeObject gfx942(0x54c);
  ASSERT_EQ(hipModuleLoadData(&module, &gfx942), 0);
  EXPECT_EQ(hipModuleGetFunction(&function, module, "device_only"), kNotFound);
  ASSERT_EQ(hipModuleGetFunction(&function, module, "count"), 0);
  EXPECT_EQ(launch(function, 3, 64), 0);
  EXPECT_EQ(read(stream_), 3 * 2 * 64);

  EXPECT_EQ(launch(function, 0, 64), kInvalidConfiguration);
  EXPECT_EQ(launch(function, 1, 1025), kInvalidConfiguration);
  EXPECT_EQ(launch(function, 1U << 26, 64), kInvalidConfiguration);
  EXPECT_EQ(launch(function, 1, 1, 4), 0);
  EXPECT_EQ(hipStreamSynchronize(stream_), kLaunchFailure);
  EXPECT_EQ(hipModuleUnload(module), 0);
  EXPECT_EQ(launch(function, 1, 1), kInvalidHandle);
}

}  // namespace
}  // namespace standin_hip
