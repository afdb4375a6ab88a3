// What MAGMA, rocBLAS and hipBLASLt may and may not do to the host's streams and HIP state.
#include <bit>
#include <cstring>
#include <optional>
#include <thread>

#include "libraries/blas/vendor_machine.hpp"

namespace rocd {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

constexpr int64_t kM = 3;
constexpr int64_t kN = 5;
constexpr int64_t kK = 64;
constexpr const char* kHandOver = "ROCBLAS_USE_HIPBLASLT";

/// Multiplies matrices of ones, in a type that the provider has.
class GpuGemm : public VendorMachine, public testing::WithParamInterface<const char*> {
 protected:
  /// As rocBLAS does by default on some archs.
  GpuGemm() { setenv(kHandOver, "1", 1); }
  ~GpuGemm() override { unsetenv(kHandOver); }

  /// An f32 is its bf16 in the upper half.
  [[nodiscard]] Buffer ones(int64_t count) const {
    return half ? upload(std::vector<uint16_t>(count, 0x3f80))
                : upload(std::vector<float>(count, 1));
  }

  void expect_product(int plus = 0) const {
    const auto sum = static_cast<float>(kK + plus);
    if (half) {
      EXPECT_THAT(download<uint16_t>(out), Each(std::bit_cast<uint32_t>(sum) >> 16));
    } else {
      EXPECT_THAT(download<float>(out), Each(sum));
    }
  }

  const bool half = std::strcmp(GetParam(), "hipblaslt") == 0;
  const rocd_dtype type = half ? bf16 : f32;
  Buffer in = ones(2 * kN * kK);
  Buffer out = ones(2 * kM * kN);
  Gemm batched{.a = in.view(type, {2, kM, kK}),
               .b = in.view(type, {2, kK, kN}),
               .out = out.view(type, {2, kM, kN})};
  Gemm single{.a = in.view(type, {2 * kM, kK}),
              .b = in.view(type, {kK, kN}),
              .out = out.view(type, {2 * kM, kN})};
  CallOptions options{.stream = stream.get(), .provider = GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, GpuGemm, testing::Values("magma", "rocblas", "hipblaslt"),
                         [](const auto& test) { return test.param; });

TEST_P(GpuGemm, LeavesTheCurrentDeviceAndNoError) {
  context.run(batched, options);
  int current = -1;
  HIP(hipGetDevice)(&current);
  EXPECT_EQ(current, 0);
  EXPECT_EQ(HIP(hipPeekAtLastError)(), 0);
  expect_product();
}

TEST_P(GpuGemm, DeclinesWhileTheHostHasAnErrorToRead) {
  HIP(standin_hip_set_last_error)(kHostError);
  EXPECT_THAT(failure(single, options), AllOf(HasSubstr("ROCD_UNSUPPORTED"), HasSubstr("pending")));
  EXPECT_EQ(HIP(hipGetLastError)(), kHostError);
  EXPECT_EQ(failure(single, options), "");
  expect_product();
}

TEST_P(GpuGemm, PrepareWritesNothingAndAllowsCapture) {
  context.prepare(single, options);
  context.prepare(batched, options);
  EXPECT_EQ(download<uint8_t>(out), download<uint8_t>(ones(2 * kM * kN)));
  begin_capture();
  context.run(single, options);
  context.run(batched, options);
  void* graph = end_capture();
  // The graph uses the handle's memory, and outlives the stream that it was captured on.
  stream = Stream(context, device);
  ASSERT_EQ(HIP(hipGraphLaunch)(graph, stream.get()), 0);
  expect_product();
}

TEST_P(GpuGemm, ANewShapeIsRefusedWithoutSpoilingTheCapture) {
  context.run(batched, options);
  begin_capture();
  EXPECT_THAT(failure(single, options), HasSubstr("ROCD_NOT_PREPARED"));
  EXPECT_EQ(failure(batched, options), "");
  EXPECT_NE(end_capture(), nullptr);
}

TEST_P(GpuGemm, EachStreamHasAHandleThatGoesWithIt) {
  context.run(batched, options);
  const int64_t before = HIP(standin_hip_live)("allocations");
  {
    const Stream other(context, device);
    options.stream = other.get();
    context.run(batched, options);
    const int64_t allocations = HIP(standin_hip_calls)("hipMalloc");
    context.run(batched, options);
    EXPECT_EQ(HIP(standin_hip_calls)("hipMalloc"), allocations);
    EXPECT_GT(HIP(standin_hip_live)("allocations"), before);
  }
  EXPECT_EQ(HIP(standin_hip_live)("allocations"), before);
}

TEST_P(GpuGemm, AStreamCanGoWhileAnotherIsCapturing) {
  std::optional<Stream> other(std::in_place, context, device);
  options.stream = other->get();
  // Too short a sum for a workspace, so only the vendor has memory to free.
  context.run(
      Gemm{.a = in.view(type, {1, 1}), .b = in.view(type, {1, 1}), .out = out.view(type, {1, 1})},
      options);
  const int64_t before = HIP(standin_hip_live)("allocations");
  begin_capture();
  other.reset();
  EXPECT_LT(HIP(standin_hip_live)("allocations"), before);
  EXPECT_NE(end_capture(), nullptr);
}

TEST_P(GpuGemm, AFirstCallLeavesAnotherThreadsCaptureValid) {
  const Stream other(context, device);
  options.stream = other.get();
  begin_capture();
  std::thread([&] { EXPECT_EQ(failure(single, options), ""); }).join();
  EXPECT_NE(end_capture(), nullptr);
  context.synchronize(device, other.get());
  expect_product();
}

// As torch.cuda.graph does.
TEST_P(GpuGemm, AWarmUpOnOneStreamAllowsCaptureOnAnother) {
  {
    const Stream side(context, device);
    const Buffer spare = ones(2 * kM * kN);
    Gemm warm_up = single;
    warm_up.out = spare.view(type, {2 * kM, kN});
    context.run(warm_up, {.stream = side.get(), .provider = GetParam()});
    side.synchronize();
  }
  const Buffer workspace(context, device, 4096);
  options.workspace = workspace.data();
  options.workspace_bytes = workspace.bytes();
  begin_capture();
  EXPECT_EQ(failure(single, options), "");
  ASSERT_EQ(HIP(hipGraphLaunch)(end_capture(), stream.get()), 0);
  expect_product();
}

TEST_P(GpuGemm, PrepareReadiesEachStreamsOwnHandle) {
  context.run(batched, options);
  const Stream other(context, device);
  options.stream = other.get();
  context.prepare(batched, options);
  const int64_t allocations = HIP(standin_hip_calls)("hipMalloc");
  context.run(batched, options);
  EXPECT_EQ(HIP(standin_hip_calls)("hipMalloc"), allocations);
}

TEST_P(GpuGemm, APlanWithoutPointersAllowsACaptureInPlace) {
  single.beta = 1;
  Gemm plan = single;
  plan.c = plan.out = Tensor(nullptr, type, {2 * kM, kN}, device);
  context.prepare(plan, options);
  single.c = single.out;
  begin_capture();
  EXPECT_EQ(failure(single, options), "");
  ASSERT_EQ(HIP(hipGraphLaunch)(end_capture(), stream.get()), 0);
  expect_product(1);
}

TEST_P(GpuGemm, ADenseCNeedsNoKernelOfOurs) {
  const Buffer c = ones(2 * kM * kN);
  single.beta = 2;
  single.c = c.view(type, {2 * kM, kN});
  EXPECT_STREQ(context.run(single, options), GetParam());
  expect_product(2);
  EXPECT_EQ(HIP(standin_hip_calls)("hipModuleLaunchKernel"), 0);
}

TEST_P(GpuGemm, TuningLeavesAnotherStreamsCaptureValid) {
  const Stream other(context, device);
  options.stream = other.get();
  begin_capture();
  EXPECT_THAT(context.tune(single, options, {.flags = ROCD_TUNE_DRY_RUN, .seconds = 1e-3}),
              HasSubstr("winner"));
  EXPECT_NE(end_capture(), nullptr);
}

TEST_F(VendorMachine, AKernelIsTestedEvenOnAFullGpu) {
  const Buffer in = upload(std::vector<float>(4, 1));
  const Buffer out = upload(std::vector<float>(4));
  HIP(standin_hip_limit_memory)(0);
  const Gemm call{in.view(f32, {2, 2}), in.view(f32, {2, 2}), {}, out.view(f32, {2, 2})};
  EXPECT_EQ(failure(call, {.stream = stream.get(), .provider = "builtin-gpu"}), "");
  EXPECT_THAT(download<float>(out), Each(2));
  EXPECT_GT(HIP(standin_hip_calls)("hipHostMalloc"), 0);
}

TEST_P(GpuGemm, ABiasIsAddedInAGraphToo) {
  single.beta = 1;
  single.c = in.view(type, {kN});
  context.prepare(single, options);
  begin_capture();
  EXPECT_STREQ(context.run(single, options), GetParam());
  ASSERT_EQ(HIP(hipGraphLaunch)(end_capture(), stream.get()), 0);
  expect_product(1);
  // Only hipBLASLt has an epilogue.
  EXPECT_EQ(HIP(standin_hip_calls)("hipModuleLaunchKernel"), half ? 0 : 1);
}

TEST_P(GpuGemm, SurvivesRunningOutOfMemoryAtAnyPoint) {
  int refusals = 0;
  for (uint64_t limit = HIP(standin_hip_live)("bytes"); limit < (256 << 20); limit += 1 << 19) {
    HIP(standin_hip_limit_memory)(limit);
    const std::string message = failure(batched, options);
    EXPECT_EQ(HIP(hipPeekAtLastError)(), 0);
    if (message.empty()) break;
    EXPECT_THAT(message, HasSubstr("ROCD_UNSUPPORTED"));
    ++refusals;
  }
  EXPECT_GT(refusals, 0);
  expect_product();
}

TEST_P(GpuGemm, NoDeterministicCallReachesHipblaslt) {
  options.deterministic = true;
  EXPECT_THAT(failure(single, options),
              AllOf(HasSubstr("ROCD_UNSUPPORTED"), HasSubstr("deterministic")));
}

/// On a rocBLAS that links hipBLASLt, and does not use it on this arch.
class WithoutHandOver : public GpuGemm {
 protected:
  WithoutHandOver() { unsetenv(kHandOver); }
};

INSTANTIATE_TEST_SUITE_P(, WithoutHandOver, testing::Values("magma", "rocblas"),
                         [](const auto& test) { return test.param; });

TEST_P(WithoutHandOver, DeterministicCallsUseNoAtomics) {
  setenv("STANDIN_ROCBLAS_FAULT", "atomics", 1);
  options.deterministic = true;
  context.run(single, options);
  expect_product();
  unsetenv("STANDIN_ROCBLAS_FAULT");
}

TEST_P(WithoutHandOver, NeedsNoRoomForAHandleOfHipblaslt) {
  HIP(standin_hip_limit_memory)(HIP(standin_hip_live)("bytes") + (8 << 20));
  EXPECT_EQ(failure(single, options), "");
  expect_product();
}

/// rocBLAS and hipBLASLt, as of ROCm 7.0.
using TensileGemm = GpuGemm;

INSTANTIATE_TEST_SUITE_P(, TensileGemm, testing::Values("rocblas", "hipblaslt"),
                         [](const auto& test) { return test.param; });

TEST_P(TensileGemm, DeclinesABatchStrideThatItsKernelsWouldCutShort) {
  const Buffer past_out = ones(2 * kM * kK);  // Or its span would take in `out`.
  batched.a = past_out.view(type, {2, kM, kK}).with_strides({int64_t{1} << 32, kK, 1});
  EXPECT_THAT(failure(batched, options), HasSubstr("a batch stride is 4294967296"));
}

TEST_P(TensileGemm, ACWithOtherStridesThanOutIsCopiedFirst) {
  single.beta = 1;
  for (const int64_t padding : {0, 1}) {
    single.c = in.view(type, {2 * kM, kN}).with_strides({kN + padding, 1});
    EXPECT_EQ(failure(single, options), "");
    expect_product(1);
    EXPECT_EQ(HIP(standin_hip_calls)("hipModuleLaunchKernel"), padding);
  }
}

using Magma = VendorMachine;

TEST_F(Magma, BatchesTooWideForItsKernelsRunOneByOne) {
  constexpr int64_t kApart = (int64_t{1} << 31) + 8;
  const Buffer a(context, device, (kApart + 1) * sizeof(float));
  const float values[] = {2, 3};
  for (const int64_t i : {0, 1}) {
    check(rocd_copy(context.get(), static_cast<float*>(a.data()) + i * kApart, device, &values[i],
                    cpu, sizeof(float), stream.get()));
  }
  const Buffer b = upload<float>({5, 7});
  const Buffer out = upload<float>({0, 0});
  context.run(Gemm{.a = a.view(f32, {2, 1, 1}).with_strides({kApart, 1, 1}),
                   .b = b.view(f32, {2, 1, 1}),
                   .out = out.view(f32, {2, 1, 1})},
              {.stream = stream.get(), .provider = "magma"});
  EXPECT_THAT(download<float>(out), testing::ElementsAre(10, 21));
}

}  // namespace
}  // namespace rocd
