// Forward, and what the two directions share.
#include <cmath>
#include <thread>

#include "fixtures.hpp"

namespace rocd::test {
namespace {

INSTANTIATE_TEST_SUITE_P(Aotriton, EachRelease, releases_from(7));

TEST_P(EachRelease, ServesDenseCalls) {
  EXPECT_TRUE(serves({}));
  EXPECT_TRUE(serves({.seq_q = 1, .seq_k = 130, .causal = kBottomRight}));
  EXPECT_TRUE(serves({.seq_q = 150, .seq_k = 150, .causal = kTopLeft}));
  EXPECT_TRUE(serves({.causal = kTopLeft, .lse = false}));
  EXPECT_TRUE(serves({.seq_k = 23, .bshd = true}));
  EXPECT_EQ(serves({.heads_q = 6, .causal = kTopLeft}), since(8));
  EXPECT_TRUE(serves({.scale = -0.2F}));
  EXPECT_TRUE(serves({.scale = 0.0F, .causal = kTopLeft}));
  EXPECT_TRUE(serves({.seq_k = 1}));
  EXPECT_EQ(serves({.seq_k = 150, .one_key_row = true}), GetParam().minor != 10);
  EXPECT_FALSE(serves({.seq_k = 0}));
}

TEST_P(EachRelease, GivesLseAsANaturalLog) {
  const Trial trial(context, {.seq_k = 8, .zero_q = true});
  context.run(trial.call);
  EXPECT_NEAR(trial.first_lse(), std::log(8.0), 1e-6);
}

TEST_P(EachRelease, GetsEveryMaskRightOrDeclinesIt) {
  using Side = std::optional<int64_t>;
  for (const auto& [seq_q, seq_k] : {std::pair{40, 40}, {20, 50}, {50, 20}}) {
    for (const rocd_causal causal : {rocd_causal{ROCD_CAUSAL_NONE}, kTopLeft, kBottomRight}) {
      for (const auto& [left, right] :
           {std::pair<Side, Side>{}, {0, 0}, {5, 5}, {9, 3}, {30, {}}, {{}, 30}}) {
        SCOPED_TRACE(testing::PrintToString(std::tuple(seq_q, seq_k, causal, left, right)));
        const bool keyless = causal == kBottomRight ? seq_q > seq_k : left && seq_q - *left > seq_k;
        const bool served = serves({.batch = 1,
                                    .seq_q = seq_q,
                                    .seq_k = seq_k,
                                    .causal = causal,
                                    .window_left = left,
                                    .window_right = right});
        if (keyless || since(11, 2)) {
          EXPECT_EQ(served, !keyless);
        }
      }
    }
  }
  EXPECT_EQ(serves({.seq_q = 20, .causal = kTopLeft}), since(8));
  EXPECT_EQ(serves({.seq_q = 20, .causal = kBottomRight}), since(10));
  EXPECT_EQ(serves({.window_left = 5, .window_right = 5}), since(10));
}

TEST_P(EachRelease, GivesZerosForRowsThatABiasHides) {
  EXPECT_EQ(serves({.seq_k = 48, .masking_bias = kHidden}), takes_bias());
  EXPECT_EQ(serves({.seq_k = 48, .masking_bias = kHidden, .lse = false}), takes_bias());
  EXPECT_EQ(serves({.seq_k = 48, .masking_bias = kHidden, .bias_by_head = true}), takes_bias());
  EXPECT_FALSE(serves({.seq_k = 48, .causal = kTopLeft, .masking_bias = kHidden}));
  EXPECT_FALSE(serves({.seq_k = 13, .masking_bias = kHidden}));
}

TEST_P(EachRelease, ServesABooleanMaskWithoutTheNansThatItHides) {
  for (const int64_t rows : {1, 40}) {
    EXPECT_EQ(serves({.heads_q = 4, .seq_k = 43, .mask_rows = rows}), takes_bias());
    EXPECT_EQ(serves({.seq_k = 43, .backward = true, .mask_rows = rows}), since(9));
  }
  EXPECT_FALSE(serves({.causal = kTopLeft, .mask_rows = 1}));
  EXPECT_FALSE(serves({.seq_k = 48, .masking_bias = kHidden, .mask_rows = 1}));
}

TEST_P(EachRelease, RedoesRowsInWhichAFiniteBiasOverflows) {
  for (const double bias : {-65504.0, 65504.0}) {
    EXPECT_EQ(serves({.heads_q = 4, .seq_k = 48, .masking_bias = bias}), takes_bias());
    EXPECT_EQ(serves({.seq_k = 48, .masking_bias = bias, .lse = false}), takes_bias());
  }
}

TEST_P(EachRelease, RedoesRowsThatTheLowestBf16Covers) {
  EXPECT_EQ(serves({.type = Type::bf16, .seq_k = 48, .masking_bias = -0x1.fep127}), takes_bias());
}

TEST_P(EachRelease, ServesPackedSequencesWithRowsThatSeeNoKey) {
  const std::vector<int32_t> cu_q = {0, 5, 5, 135, 285, 288, 301};
  const std::vector<int32_t> cu_k = {0, 9, 12, 12, 15, 60, 60};
  for (const bool lse : {true, false}) {
    SCOPED_TRACE(lse);
    EXPECT_TRUE(serves({.cu_q = cu_q, .cu_k = cu_k, .bshd = true, .lse = lse}));
    EXPECT_TRUE(serves({.causal = kBottomRight, .cu_q = cu_q, .lse = lse}));
  }
  EXPECT_EQ(serves({.heads_q = 4, .causal = kTopLeft, .cu_q = cu_q, .cu_k = cu_k}), since(8));
  EXPECT_EQ(serves({.causal = kBottomRight, .cu_q = cu_q, .cu_k = cu_k}), since(10));
  EXPECT_EQ(serves({.window_left = 7, .window_right = 2, .cu_q = cu_q, .cu_k = cu_k}),
            since(11, 2));
  EXPECT_EQ(serves({.causal = kBottomRight, .window_left = 7, .cu_q = cu_q}), since(11, 2));
  EXPECT_FALSE(serves({.causal = kBottomRight, .window_left = 7, .cu_q = cu_q, .cu_k = cu_k}));
  EXPECT_FALSE(serves({.masking_bias = kHidden, .cu_q = {0, 7, 32}}));
}

TEST_P(EachRelease, WritesOnlyTheColumnsOfAPaddedHead) {
  EXPECT_EQ(serves({.dim = 56, .causal = kBottomRight, .cu_q = {0, 140, 290}, .cu_k = {0, 3, 5}}),
            since(10));
  EXPECT_EQ(serves({.dim = 56, .window_left = 2, .cu_q = {0, 140}, .cu_k = {0, 3}}), since(11, 2));
  EXPECT_EQ(serves({.dim = 64, .dim_v = 32, .causal = kTopLeft}), since(12));
}

TEST_P(EachRelease, ServesEachTypeAndHeadSize) {
  EXPECT_TRUE(serves({.type = Type::bf16, .dim = 16}));
  EXPECT_TRUE(serves({.type = Type::f32, .dim = 256}));
  EXPECT_EQ(serves({.seq_q = 3, .dim = 512}), since(8, 2));
  EXPECT_EQ(serves({.dim = 24}), since(10));
  EXPECT_FALSE(serves({.dim = 20}));
  EXPECT_EQ(
      serves(
          {.type = Type::f32, .seq_k = 48, .masking_bias = std::numeric_limits<float>::lowest()}),
      takes_bias());
}

TEST_F(Aotriton, DeclinesLayoutsThatItsKernelsDoNotCheck) {
  const Attention dense = planned_call({2, 2, 32, 64});
  EXPECT_THAT(verdict(dense), HasSubstr("\"accepted\": true"));

  Attention call = dense;
  call.k = Tensor(reinterpret_cast<void*>(0x10008), f16, dense.k.shape(), gpu(0));
  EXPECT_THAT(verdict(call), HasSubstr("k starts 8 bytes past a multiple of 16"));
  call = dense;
  call.v = planned({2, 2, 64, 32}).transposed();
  EXPECT_THAT(verdict(call), HasSubstr("v has innermost stride 32, not 1"));
  call = dense;
  call.out = dense.out.with_strides({8192, 4096, 68, 1});
  EXPECT_THAT(verdict(call), HasSubstr("out has stride 68 in dimension 2, not a multiple of 8"));
  call = dense;
  call.bias = planned({32, 1});
  EXPECT_THAT(verdict(call), HasSubstr("bias has innermost stride 0, not 1"));
  call.bias = planned({32, 32}, f32);
  EXPECT_THAT(verdict(call), HasSubstr("bias is f32, but AOTriton needs q's type, f16"));
}

TEST_F(Aotriton, DeclinesSizesBeyondItsArithmetic) {
  EXPECT_THAT(verdict(planned_call({65536, 1, 1, 8})), HasSubstr("65536 sequences, limit 65535"));
  EXPECT_THAT(verdict(planned_call({1, 65536, 1, 8})), HasSubstr("65536 heads, limit 65535"));
  EXPECT_THAT(verdict(planned_call({1, 1, 1 << 25, 8})), HasSubstr("rows in a sequence"));
  EXPECT_THAT(verdict(planned_call({64, 32, 1 << 20, 8})), HasSubstr("2147483648 query rows"));
}

TEST_F(Aotriton, NeedsNoWorkspaceForAPlainCallAndLittleForACausalOne) {
  EXPECT_EQ(context.prepare(Trial(context, {}).call).workspace_bytes, 0);
  EXPECT_EQ(context.prepare(Trial(context, {.causal = kTopLeft}).call).workspace_bytes, 256);
}

TEST_F(Aotriton, IsCapturedOnlyOncePreparedAndThenReplays) {
  const Stream stream(context, gpu(0));
  // Loads the library and makes enough scratch, so that only the kernel's image is left to load.
  context.run(Trial(context, {.seq_q = 300, .seq_k = 8, .bshd = true}).call,
              {.stream = stream.get()});

  for (const Shape& shape :
       {Shape{.causal = kTopLeft}, Shape{.seq_k = 48, .masking_bias = kHidden},
        Shape{.causal = kBottomRight, .cu_q = {0, 9, 20}, .cu_k = {0, 4, 20}}}) {
    expect_capture_once_prepared(Trial(context, shape), stream);
  }
}

TEST_F(Aotriton, AFirstCallLeavesAnotherStreamsCaptureValid) {
  const Stream stream(context, gpu(0)), other(context, gpu(0));
  const Trial trial(context, {.causal = kTopLeft});
  void* graph = nullptr;
  ASSERT_EQ(HIP(hipStreamBeginCapture)(stream.get(), standin_hip::kCaptureGlobal), 0);
  EXPECT_STREQ(error_of([&] { trial.run({.stream = other.get()}); }).what(), "");
  EXPECT_EQ(HIP(hipStreamEndCapture)(stream.get(), &graph), 0);
}

TEST_F(Aotriton, CapturesOnOneThreadWhatAnotherPrepared) {
  const Stream stream(context, gpu(0));
  // What its assembly kernels are made for.
  const Trial trial(context, {.type = Type::bf16, .dim = 128});
  std::jthread([&] { trial.prepare({.stream = stream.get()}); }).join();

  void* graph = nullptr;
  ASSERT_EQ(HIP(hipStreamBeginCapture)(stream.get(), standin_hip::kCaptureGlobal), 0);
  EXPECT_STREQ(error_of([&] { trial.run({.stream = stream.get()}); }).what(), "");
  EXPECT_EQ(HIP(hipStreamEndCapture)(stream.get(), &graph), 0);
}

TEST_F(Aotriton, FailsWithoutWritingOrLeavingAHipError) {
  const Trial trial(context, {.causal = kTopLeft});
  for (const auto& [cue, message] : {std::pair{"missing_image", "image is missing (400)"},
                                     {"throw", "it threw: FAILURE at hipModuleLoadDataEx"}}) {
    setenv("STANDIN_AOTRITON", cue, 1);
    for (const Error& error : {error_of([&] { context.prepare(trial.call); }),
                               error_of([&] { context.run(trial.call); })}) {
      EXPECT_EQ(error.status(), ROCD_UNSUPPORTED);
      EXPECT_THAT(error.what(), HasSubstr(message));
    }
    EXPECT_EQ(HIP(hipPeekAtLastError)(), 0);
    EXPECT_TRUE(trial.is_untouched());
  }
  unsetenv("STANDIN_AOTRITON");
  context.run(trial.call);
  EXPECT_TRUE(trial.is_right());
}

TEST_F(Aotriton, ReportsResultsThatItCouldNotConvert) {
  const Trial trial(context, {.bshd = true});
  HIP(standin_hip_fail)("hipModuleLaunchKernel", 1, standin_hip::kOutOfMemory);
  EXPECT_EQ(error_of([&] { context.run(trial.call); }).status(), ROCD_LAUNCH_FAILED);
}

TEST_F(Aotriton, LoadsItsFixupKernelsOnceForAllContexts) {
  const Trial trial(context, {.bshd = true});
  HIP(standin_hip_fail)("hipModuleGetFunction", 2, standin_hip::kOutOfMemory);
  EXPECT_EQ(error_of([&] { context.run(trial.call); }).status(), ROCD_OUT_OF_MEMORY);
  EXPECT_EQ(HIP(standin_hip_live)("modules"), 0);
  context.run(trial.call);
  make_context("0.13.0-hip7", "aotriton_hip7").run(trial.call);
  EXPECT_EQ(HIP(standin_hip_live)("modules"), 1);
}

TEST_F(Aotriton, LeavesTheHostsPendingErrorAlone) {
  const Trial trial(context, {.causal = kTopLeft, .cu_q = {0, 9, 20}});
  HIP(standin_hip_set_last_error)(standin_hip::kNotFound);
  context.run(trial.call);
  EXPECT_EQ(HIP(hipGetLastError)(), standin_hip::kNotFound);
}

TEST_F(Aotriton, MakesFirstCallsOneAtATime) {
  std::array<std::jthread, 4> threads;
  for (int index = 0; index < 4; ++index) {
    threads[index] = std::jthread([this, device = gpu(index % 2)] {
      const Stream stream(context, device);
      const Trial plain(context, {}, device);
      const Trial causal(context, {.causal = kTopLeft}, device);
      for (const Trial* trial : {&plain, &plain, &causal}) {
        context.run(trial->call, {.stream = stream.get()});
        EXPECT_TRUE(trial->is_right(stream.get()));
      }
    });
  }
}

}  // namespace
}  // namespace rocd::test
