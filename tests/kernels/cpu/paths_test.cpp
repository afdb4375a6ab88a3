// Shapes on both sides of each block size and choice of path, and the sharing of work by threads.
#include <cfenv>
#include <cmath>
#include <thread>

#include "kernels/cpu/cpu_kernels.hpp"
#include "kernels/operations/attention_trial.hpp"
#include "kernels/operations/four_bit_trial.hpp"
#include "kernels/operations/gemm_trial.hpp"
#include "kernels/operations/weights_trial.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace rocd::suite {
namespace {

TEST_F(cpu_kernels, GemmAcrossCacheBlocks) {
  for (const Type type : {Type::f64, Type::f32, Type::bf16}) {
    expect_right(
        GemmSpec{.type = type, .m = 1030, .n = 19, .k = 259, .layout_a = Layout::transposed});
    expect_right(GemmSpec{.type = type, .m = 65, .n = 515, .k = 19});
    expect_right(GemmSpec{.type = type,
                          .m = 17,
                          .n = 515,
                          .k = 257,
                          .alpha = 0.5,
                          .beta = 2,
                          .c = Addend::out_itself,
                          .layout_b = Layout::transposed});
    expect_right(
        GemmSpec{.type = type, .m = 55, .n = 65, .k = 513, .layout_out = Layout::transposed});
  }
}

TEST_F(cpu_kernels, GemmWithEveryShapeOfRegisterTile) {
  for (const Type type : {Type::f64, Type::f32, Type::f16, Type::bf16}) {
    for (int64_t m = 1; m <= 23; ++m) {
      for (const int64_t n : {2, 4, 8, 12, 16, 24, 32, 48, 67}) {
        expect_right(GemmSpec{.type = type, .m = m, .n = n, .k = 3});
      }
      expect_right(
          GemmSpec{.type = type, .m = m, .n = 20 + m, .k = 35, .layout_b = Layout::transposed});
    }
  }
}

TEST_F(cpu_kernels, SkinnyGemmAcrossItsParts) {
  expect_right(GemmSpec{.m = 17, .n = 1001, .k = 1000});
  for (const Layout layout : {Layout::dense, Layout::transposed, Layout::wild}) {
    expect_right(
        GemmSpec{.type = Type::f16, .m = 5, .n = 21, .k = 4096 + 1024 + 19, .layout_b = layout});
    expect_right(GemmSpec{.m = 2, .n = 2051, .k = 37, .layout_b = layout});
    expect_right(GemmSpec{.m = 2051, .n = 3, .k = 37, .layout_a = layout});
  }
}

TEST_F(cpu_kernels, GemmWithAFewPanelsOfRowsAcrossItsParts) {
  for (const Type type : {Type::f64, Type::f32, Type::f16}) {
    const auto expect_shape = [&](int64_t m, int64_t n, int64_t k) {
      expect_right(GemmSpec{.type = type,
                            .m = m,
                            .n = n,
                            .k = k,
                            .beta = 2,
                            .c = Addend::out_itself,
                            .layout_b = Layout::transposed});
    };
    expect_shape(13, 19, 2048 + 512 + 3);
    expect_shape(64, 19, 512 + 5);
    expect_shape(41, 1031, 5);
  }
}

TEST_F(cpu_kernels, Bf16DotsAcrossTheirPassesAndParts) {
  const auto expect_shape = [&](int64_t m, int64_t n, int64_t k) {
    expect_right(
        GemmSpec{.type = Type::bf16, .m = m, .n = n, .k = k, .layout_b = Layout::transposed});
  };
  for (int64_t m = 3; m <= 13; ++m) expect_shape(m, 14 + m, 60 + m);
  expect_shape(64, 67, 257);
  expect_shape(3, 5, 4096 + 1024 + 33);
  expect_shape(3, 515, 32);
}

TEST_F(cpu_kernels, GemmReadsWholeTilesOfAInPlace) {
  for (const Type type : {Type::f64, Type::f32, Type::bf16}) {
    for (const int64_t k : {1090, 1091})
      expect_right(GemmSpec{.type = type, .m = 37, .n = 70, .k = k});
  }
}

TEST_F(cpu_kernels, BatchesThatShareBBecomeRowsOnlyWhenStridesAllow) {
  for (const int64_t m : {1, 7}) {
    for (const Layout layout : {Layout::dense, Layout::bshd, Layout::transposed}) {
      const GemmSpec spec{.m = m,
                          .beta = 1,
                          .c = Addend::separate,
                          .batch = {2, 3},
                          .batch_b = Shape{},
                          .layout_a = layout};
      expect_right(spec);
      GemmSpec broadcast_c = spec;
      broadcast_c.shape_c = Shape{m, spec.n};
      expect_right(broadcast_c);
    }
  }
}

TEST_F(cpu_kernels, AttentionAcrossKernelsPanelsAndBlocks) {
  for (const int64_t queries : {8, 9, 16, 17, 64, 65, 257}) {
    expect_right(AttentionSpec{.type = Type::f32,
                               .seq_q = queries,
                               .seq_k = 290,
                               .dim = 19,
                               .dim_v = 37,
                               .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
                               .window_left = 270,
                               .bias = Bias::hiding});
  }
  expect_right(AttentionSpec{.heads_q = 6,
                             .heads_k = 2,
                             .seq_q = 100,
                             .seq_k = 100,
                             .dim = 8,
                             .causal = ROCD_CAUSAL_TOP_LEFT,
                             .window_left = 9});
}

TEST_F(cpu_kernels, AttentionCutByKeysIsMerged) {
  for (const int64_t heads : {4, 20}) {
    const AttentionSpec spec{.type = Type::f32,
                             .heads_q = heads,
                             .seq_q = 2,
                             .seq_k = 1700,
                             .dim = 18,
                             .sinks = true,
                             .q_factor = 4};
    expect_right(spec);
    AttentionSpec partly_hidden = spec;
    partly_hidden.causal = ROCD_CAUSAL_BOTTOM_RIGHT;
    partly_hidden.window_left = 600;
    partly_hidden.bias = Bias::hiding;
    partly_hidden.sinks = false;
    expect_right(partly_hidden);
  }
}

AttentionSpec mixed_batch(int64_t page_size) {
  return {.type = Type::bf16,
          .batch = 5,
          .heads_q = 2,
          .seq_k = 1100,
          .dim = 24,
          .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
          .lengths_q = {1, 70, 0, 12, 1},
          .lengths_k = {1100, 130, 5, 700, 0},
          .cached = true,
          .page_size = page_size};
}

TEST_F(cpu_kernels, PagesNeedNotLineUpWithTiles) {
  for (const int64_t page_size : {1, 7, 16, 300}) expect_right(mixed_batch(page_size));
}

TEST_F(cpu_kernels, Matmul4bitOnEveryPath) {
  for (int64_t m = 1; m <= 17; ++m) {
    // Whole blocks with a short last chunk, and then blocks that cross rows.
    for (const Type type : {Type::f32, Type::bf16}) {
      expect_right(Matmul4bitSpec{.type = type,
                                  .weights = {.blocksize = 32},
                                  .rows = {m},
                                  .n = 18,
                                  .k = 160,
                                  .bias = true});
    }
    expect_right(Matmul4bitSpec{.type = Type::f32, .rows = {m}, .n = 18, .k = 101});
    expect_right(Matmul4bitSpec{.type = Type::bf16, .rows = {m}, .n = 20 + m, .k = 192});
  }
  for (const int64_t m : {1, 3, 17}) {
    const WeightsSpec nested{.format = Format::fp4, .nested_blocksize = 256};
    expect_right(Matmul4bitSpec{.weights = nested, .rows = {m}, .n = 17, .k = 4096 + 64});
    expect_right(Matmul4bitSpec{.weights = nested, .rows = {m}, .n = 6, .k = 4096 + 1024 + 3});
    expect_right(Matmul4bitSpec{.rows = {m}, .n = 530, .k = 64});
    expect_right(Matmul4bitSpec{
        .type = Type::bf16, .weights = nested, .rows = {m}, .n = 17, .k = 8192 + 64});
    expect_right(Matmul4bitSpec{
        .type = Type::bf16, .weights = {.blocksize = 128}, .rows = {m}, .n = 270, .k = 128});
  }
  expect_right(Matmul4bitSpec{.type = Type::bf16, .rows = {65}, .n = 19, .k = 576});
}

TEST_F(cpu_kernels, ConversionsAcrossItems) {
  for (const Layout layout : {Layout::dense, Layout::padded}) {
    expect_right(QuantizeSpec{.type = Type::bf16, .shape = {27, 5001}, .layout = layout});
    expect_right(DequantizeSpec{.type = Type::bf16, .shape = {27, 5001}, .layout = layout});
  }
}

// ---- The same bits, however the call is run -----------------------------------------------------

void run_on_threads(void* most_tasks, int32_t count, rocd_task_fn task, void* argument) {
  auto& most = *static_cast<int32_t*>(most_tasks);
  most = std::max(most, count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int32_t i = 0; i < count; ++i) threads.emplace_back(task, argument, i);
  for (std::thread& thread : threads) thread.join();
}

void run_backwards(void* /*unused*/, int32_t count, rocd_task_fn task, void* argument) {
  while (count > 0) task(argument, --count);
}

struct Way {
  int32_t threads = 1;
  rocd_parallel_for_fn parallel_for = run_on_threads;
  unsigned char workspace_fill = 0;
  std::function<void(const std::function<void()>&)> around = [](const auto& call) { call(); };
};

struct Outcome {
  std::vector<Bytes> images;
  int32_t most_tasks = 1;
};

Outcome run(Trial& trial, const Way& way) {
  Outcome outcome;
  for (Operand& operand : trial.operands) {
    operand.place(outcome.images.emplace_back(operand.image()).data(), cpu);
  }
  const Context context(rocd_context_options{});
  check(rocd_set_parallel_for(context.get(), way.parallel_for, &outcome.most_tasks, way.threads));
  const auto call = [&](const auto& operation) {
    CallOptions options{.provider = "builtin-cpu"};
    options.workspace_bytes = context.prepare(operation, options).workspace_bytes;
    const Buffer workspace(context, cpu, options.workspace_bytes + Operand::kGuardBytes);
    auto* bytes = static_cast<unsigned char*>(workspace.data());
    std::fill_n(bytes, workspace.bytes(), way.workspace_fill);
    options.workspace = bytes;
    way.around([&] { context.run(operation, options); });
    EXPECT_EQ(
        std::count(bytes + options.workspace_bytes, bytes + workspace.bytes(), way.workspace_fill),
        Operand::kGuardBytes);
  };
  std::visit(call, trial.operation());
  return outcome;
}

// One call for each way of sharing out work, large enough for several threads.
std::vector<std::unique_ptr<Trial>> large_trials() {
  std::vector<std::unique_ptr<Trial>> trials;
  const auto add = [&](const auto& spec) { trials.push_back(make_trial(spec, trials.size())); };
  add(GemmSpec{.m = 310, .n = 290, .k = 270});
  add(GemmSpec{.m = 15, .n = 700, .k = 450, .layout_b = Layout::transposed});
  add(GemmSpec{.m = 7, .n = 1100, .k = 450, .layout_b = Layout::transposed});
  add(GemmSpec{.m = 15, .n = 700, .k = 450});
  add(GemmSpec{
      .m = 1, .n = 208, .k = 4096, .layout_b = Layout::transposed});  // A narrow last part.
  add(GemmSpec{.type = Type::bf16, .m = 310, .n = 290, .k = 270});
  add(GemmSpec{.type = Type::bf16, .m = 15, .n = 700, .k = 450, .layout_b = Layout::transposed});
  add(AttentionSpec{
      .type = Type::bf16, .seq_q = 500, .seq_k = 333, .causal = ROCD_CAUSAL_TOP_LEFT});
  add(AttentionSpec{
      .type = Type::bf16, .seq_q = 300, .seq_k = 333, .window_left = 77, .backward = true});
  add(ProductSpec{.weights = {.format = "fp8", .n = 500}, .m = 70});
  add(ProductSpec{.weights = {.n = 1100, .k = 1024}, .m = 9});
  add(AttentionSpec{.type = Type::f32,
                    .heads_q = 2,
                    .seq_q = 400,
                    .seq_k = 400,
                    .dim = 50,
                    .causal = ROCD_CAUSAL_TOP_LEFT,
                    .window_left = 150});
  add(AttentionSpec{.type = Type::f32, .heads_q = 7, .seq_q = 1, .seq_k = 4500, .dim = 50});
  add(mixed_batch(16));
  // Backward by whole heads or by diagonals, as the threads decide; in strands; and packed.
  add(AttentionSpec{.type = Type::f32,
                    .heads_q = 4,
                    .heads_k = 2,
                    .seq_q = 300,
                    .seq_k = 330,
                    .dim = 20,
                    .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
                    .backward = true});
  add(AttentionSpec{.type = Type::f32, .seq_q = 1100, .seq_k = 200, .dim = 20, .backward = true});
  add(AttentionSpec{.type = Type::f32,
                    .batch = 4,
                    .heads_q = 2,
                    .dim = 20,
                    .window_left = 150,
                    .lengths_q = {5, 0, 290, 100},
                    .lengths_k = {0, 9, 310, 97},
                    .dropout = 0.25f,
                    .backward = true});
  add(Matmul4bitSpec{.type = Type::f32, .rows = {3}, .n = 1100, .k = 1088});
  add(Matmul4bitSpec{.type = Type::bf16, .rows = {3}, .n = 1100, .k = 1088});
  add(Matmul4bitSpec{.type = Type::f32, .rows = {70}, .n = 330, .k = 330});
  add(Matmul4bitSpec{.type = Type::bf16, .rows = {70}, .n = 330, .k = 384});
  add(QuantizeSpec{.shape = {410'001}});
  add(DequantizeSpec{.type = Type::f16, .shape = {410'001}});
  return trials;
}

// Rounds upwards and, on x86, flushes subnormals and traps whatever is invalid or divides by zero.
void in_a_hostile_environment(const std::function<void()>& call) {
  std::fenv_t usual;
  std::feholdexcept(&usual);
  std::fesetround(FE_UPWARD);
#ifdef __x86_64__
  const unsigned hostile =
      (_mm_getcsr() | _MM_FLUSH_ZERO_ON) & ~(_MM_MASK_INVALID | _MM_MASK_DIV_ZERO);
  _mm_setcsr(hostile);
  call();
  EXPECT_EQ(_mm_getcsr() & ~_MM_EXCEPT_MASK, hostile);
#else
  call();
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
#endif
  std::fesetenv(&usual);
}

TEST_F(cpu_kernels, BitsDependOnNeitherThreadsNorWorkspaceNorRoundingMode) {
  for (const auto& trial : large_trials()) {
    SCOPED_TRACE(trial->description());
    trial->meet(Context(), cpu, kBuiltin);
    const Outcome alone = run(*trial, {});
    for (const int32_t threads : {2, 7}) {
      const Outcome shared = run(*trial, {.threads = threads, .workspace_fill = 0xff});
      EXPECT_GT(shared.most_tasks, 1);
      EXPECT_TRUE(shared.images == alone.images) << threads << " threads";
    }
    EXPECT_TRUE(run(*trial, {7, run_backwards, 0x7f}).images == alone.images);
    // New threads inherit the environment, so this reaches the workers too.
    EXPECT_TRUE(run(*trial, {.threads = 2, .around = in_a_hostile_environment}).images ==
                alone.images);
  }
}

TEST_F(cpu_kernels, TheRowsThatAMaskedInfinityReachesDoNotDependOnThreads) {
  constexpr int64_t kDim = 64, kHiddenKey = 65;  // Row 63 sees key 64, the other of its pair.
  const auto trial = make_trial(AttentionSpec{.type = Type::bf16,
                                              .seq_q = 256,
                                              .seq_k = 257,
                                              .dim = kDim,
                                              .causal = ROCD_CAUSAL_BOTTOM_RIGHT},
                                1);
  operand_of(*trial, "v").fill([](int64_t i) { return i == kHiddenKey * kDim ? INFINITY : 1.0; });
  EXPECT_TRUE(run(*trial, {.threads = 2}).images == run(*trial, {}).images);
}

TEST_F(cpu_kernels, FloatingPointFlagsAreLeftClear) {
  const auto watch_flags = [](const std::function<void()>& call) {
    std::feclearexcept(FE_ALL_EXCEPT);
    call();
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
  };
  run(*make_trial(AttentionSpec{.scale = 0.5f, .bias = Bias::hiding}, 0), {.around = watch_flags});
}

TEST_F(cpu_kernels, SmallCallsStayOnOneThread) {
  EXPECT_EQ(run(*make_trial(GemmSpec{.m = 64, .n = 64, .k = 64}, 0), {.threads = 7}).most_tasks, 1);
  EXPECT_EQ(
      run(*make_trial(AttentionSpec{.heads_q = 4, .heads_k = 4, .seq_q = 1}, 0), {.threads = 7})
          .most_tasks,
      1);
}

}  // namespace
}  // namespace rocd::suite
