#include <gmock/gmock.h>
#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "system/scenarios/workload.hpp"

namespace rocd {
namespace {

using test::Workload;
using testing::HasSubstr;

auto fails_with(rocd_status status, const char* words) {
  return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::status, status),
                                               testing::Property(&Error::what, HasSubstr(words))));
}

Context with_plugins() {
  return Context({.lib_path = PLUGINS "/first:" PLUGINS "/second", .probe = ROCD_OFF});
}

TEST(Contexts, TheLogGoesToTheCallbackAtTheLevelAskedFor) {
  std::string log;
  const rocd_log_fn append = [](void* to, rocd_log_level level, const char* message) {
    *static_cast<std::string*>(to) += std::to_string(level) + " " + message + "\n";
  };
  testing::internal::CaptureStderr();
  const Context context(
      {.lib_path = "/no/such/folder", .log_level = ROCD_LOG_INFO, .log = append, .log_user = &log});
  Workload(context, "gemm", cpu).launch();
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(log, HasSubstr("3 ROCM_DISPATCH_LIB_PATH names /no/such/folder"));
  EXPECT_THAT(log, HasSubstr("4 cpu: builtin-cpu"));
  EXPECT_THAT(log, testing::Not(HasSubstr("\n5 ")));
}

TEST(Contexts, ABadSettingIsAnErrorThatNamesIt) {
  EXPECT_THAT([] { Context({.provider = "gem=magma"}); },
              fails_with(ROCD_INVALID_ARGUMENT, "\"gem=magma\", but the operations are"));
  EXPECT_THAT([] { Context({.provider = "magma;rocblas"}); },
              fails_with(ROCD_INVALID_ARGUMENT, "commas between them"));
}

TEST(Contexts, TheHostCanLendItsThreads) {
  const Context context(rocd_context_options{});
  int most_tasks = 0;
  const rocd_parallel_for_fn backwards = [](void* most, int32_t count, rocd_task_fn task,
                                            void* arg) {
    *static_cast<int*>(most) = std::max(*static_cast<int*>(most), count);
    while (count-- > 0) task(arg, count);
  };
  constexpr int64_t kSize = 384;
  const std::vector<float> ones(kSize * kSize, 1);
  std::vector<float> out(ones.size());
  const Tensor input(ones.data(), f32, {kSize, kSize});
  const Gemm gemm{.a = input, .b = input, .out = Tensor(out.data(), f32, {kSize, kSize})};

  check(rocd_set_parallel_for(context.get(), backwards, &most_tasks, 3));
  context.run(gemm);
  EXPECT_EQ(most_tasks, 3);
  EXPECT_EQ(std::ranges::count(out, kSize), std::ssize(out));
  most_tasks = 0;
  check(rocd_set_parallel_for(context.get(), nullptr, nullptr, 0));
  context.run(gemm);
  EXPECT_EQ(most_tasks, 0);
}

TEST(Calls, AWorkspaceMustBeAsLargeAsPrepareSays) {
  const Context context;
  const Workload attention(context, "attention", cpu);
  const rocd_plan plan = attention.prepare();
  ASSERT_STREQ(plan.provider, "builtin-cpu");
  ASSERT_GT(plan.workspace_bytes, 0U);
  const Buffer workspace(context, cpu, plan.workspace_bytes);
  CallOptions options{.workspace = workspace.data(), .workspace_bytes = plan.workspace_bytes - 1};
  EXPECT_THAT([&] { attention.launch(options); }, fails_with(ROCD_INVALID_ARGUMENT, "needs"));
  EXPECT_STREQ(rocd_last_provider(), "");
  ++options.workspace_bytes;
  attention.launch(options);
  EXPECT_TRUE(attention.is_right());
}

TEST(Calls, WithNoScratchPrepareOnlySizesTheWorkspaceAndACallMustBringIt) {
  const Context context(rocd_context_options{});
  const Workload attention(context, "attention", cpu);
  const uint64_t bytes = attention.prepare({.no_scratch = true}).workspace_bytes;
  ASSERT_GT(bytes, 0U);
  EXPECT_THAT([&] { attention.launch({.no_scratch = true}); },
              fails_with(ROCD_INVALID_ARGUMENT, "workspace_bytes is 0, but builtin-cpu needs"));
  const Buffer workspace(context, cpu, bytes);
  attention.launch({.workspace = workspace.data(), .workspace_bytes = bytes, .no_scratch = true});
  EXPECT_TRUE(attention.is_right());
  EXPECT_EQ(attention.prepare().workspace_bytes, bytes);
}

TEST(Calls, TuningLeavesTheCallersMemoryAloneAndRefusesWhatItWouldNotApplyTo) {
  const Context context(rocd_context_options{.hermetic = ROCD_ON});
  float memory[] = {2, 3, 5};
  const auto scalar = [&](int index) { return Tensor(&memory[index], f32, {1, 1}); };
  const Gemm gemm{scalar(0), scalar(1), scalar(2), scalar(2), 1, 1};
  EXPECT_THAT(context.tune(gemm, {}, {.flags = ROCD_TUNE_DRY_RUN, .seconds = 1e-4}),
              HasSubstr(R"("winner": true)"));
  EXPECT_THAT(memory, testing::ElementsAre(2, 3, 5));
  EXPECT_THAT([&] { context.tune(gemm, {.deterministic = true}); },
              fails_with(ROCD_INVALID_ARGUMENT, "deterministic"));
  EXPECT_THAT([&] { context.tune(gemm, {}, {.flags = 2}); },
              fails_with(ROCD_INVALID_ARGUMENT, "options.flags is 0x2"));
}

TEST(Calls, APinOutranksTheContextsRule) {
  const Context context(
      {.lib_path = PLUGINS "/first", .provider = "-builtin-cpu", .probe = ROCD_OFF});
  const Workload gemm(context, "gemm", cpu);
  EXPECT_STREQ(gemm.launch(), "first");
  EXPECT_STREQ(gemm.launch({.provider = "builtin-cpu"}), "builtin-cpu");
  EXPECT_THAT([&] { gemm.launch({.provider = "magma"}); },
              fails_with(ROCD_UNSUPPORTED, "forced provider magma"));
}

TEST(Calls, APluginIsNotGivenAFeatureThatItDoesNotList) {
  const Workload gemm(with_plugins(), "gemm", cpu);
  EXPECT_STREQ(gemm.launch({.deterministic = true}), "builtin-cpu");
}

TEST(Calls, BackwardRunsOnlyWhereForwardsDropoutMaskIsDrawn) {
  const Context context = with_plugins();
  float memory[9] = {};
  const auto scalar = [&](int index) { return Tensor(&memory[index], f32, {1, 1, 1, 1}); };
  rocd_dropout dropout{.struct_size = sizeof(dropout), .probability = 0.5};
  const Attention forward{scalar(0), scalar(1), scalar(2), scalar(3), {&memory[4], f32, {1, 1, 1}}};
  AttentionBackward backward{forward, scalar(5), scalar(6), scalar(7), scalar(8)};
  backward.forward.dropout = &dropout;
  context.run(backward.forward, {.provider = "second"});
  EXPECT_STREQ(context.run(backward), "second");
  EXPECT_THAT([&] { context.run(backward, {.provider = "first"}); },
              fails_with(ROCD_UNSUPPORTED, "but forward drew"));
}

TEST(Calls, ForwardDrawsNoMaskWhereBackwardIsNotPermitted) {
  setenv("ROCM_DISPATCH_PROVIDER", "attention_backward=-first", 1);
  const Context context = with_plugins();
  unsetenv("ROCM_DISPATCH_PROVIDER");
  float memory[4] = {};
  const auto scalar = [&](int index) { return Tensor(&memory[index], f32, {1, 1, 1, 1}); };
  Attention forward{scalar(0), scalar(1), scalar(2), scalar(3)};
  EXPECT_STREQ(context.run(forward), "first");
  rocd_dropout dropout{.struct_size = sizeof(dropout), .probability = 0.5};
  forward.dropout = &dropout;
  EXPECT_STREQ(context.run(forward), "second");
  EXPECT_THAT(context.explain(forward), HasSubstr("backward must repeat its dropout mask"));
  EXPECT_STREQ(context.run(forward, {.provider = "first"}), "first");
}

TEST(Calls, ForwardDrawsNoMaskWhereBackwardFailsItsProbe) {
  const std::string explained = Workload(Context(), "gemm", cpu).explain();
  const std::size_t path = explained.find('/', explained.find("chosen"));
  setenv("SCRIPTED_FORWARD", explained.substr(path, explained.find('"', path) - path).c_str(), 1);
  const Context context(
      {.lib_path = PLUGINS "/first", .home = "/dev/null", .log_level = ROCD_LOG_OFF});
  float memory[4] = {};
  const auto scalar = [&](int index) { return Tensor(&memory[index], f32, {1, 1, 1, 1}); };
  Attention forward{scalar(0), scalar(1), scalar(2), scalar(3)};
  EXPECT_STREQ(context.run(forward), "first");
  rocd_dropout dropout{.struct_size = sizeof(dropout), .probability = 0.5};
  forward.dropout = &dropout;
  EXPECT_STREQ(context.run(forward), "builtin-cpu");
  EXPECT_THAT(context.explain(forward), HasSubstr("wrong_answer"));
  unsetenv("SCRIPTED_FORWARD");
}

TEST(Calls, EmptyOutputsNeedNoProviderOrDevice) {
  const auto empty = [](const Dims& shape) { return Tensor(nullptr, f32, shape, gpu(99)); };
  EXPECT_STREQ(Context().run(Gemm{.a = empty({0, 0}), .b = empty({0, 5}), .out = empty({0, 5})}),
               "");
}

TEST(Calls, ErrorsBelongToTheirThread) {
  rocd_device_count(nullptr, nullptr);
  std::thread([] {
    EXPECT_STREQ(rocd_last_error(), "");
    rocd_gemm(nullptr, nullptr, nullptr);
  }).join();
  EXPECT_THAT(rocd_last_error(), HasSubstr("count is NULL"));
}

TEST(Memory, TooMuchIsAStatus) {
  EXPECT_THAT([] { Buffer(Context(), cpu, UINT64_MAX); },
              fails_with(ROCD_OUT_OF_MEMORY, "18446744073709551615 bytes"));
}

#ifndef __SANITIZE_THREAD__  // ThreadSanitizer cannot follow a fork of several threads.
TEST(Fork, AChildWorksWhateverItsParentsOtherThreadsWereDoing) {
  std::atomic<bool> stop = false;
  std::thread busy([&] {
    while (!stop) Workload(Context(rocd_context_options{}), "gemm", cpu).launch();
  });
  for (int round = 0; round < 30; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const Workload gemm(Context(rocd_context_options{}), "gemm", cpu);
      gemm.launch();
      _exit(gemm.is_right() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    if (status != 0) break;
  }
  stop = true;
  busy.join();
}

TEST(Fork, NeitherSideWaitsForAThreadInTheLogCallback) {
  static std::atomic<bool> logging = false, forked = false;
  const rocd_log_fn wait_for_fork = [](void*, rocd_log_level, const char*) {
    if (!logging.exchange(true)) forked.wait(false);
  };
  const Context context(
      {.lib_path = "/nowhere", .log_level = ROCD_LOG_TRACE, .log = wait_for_fork});
  std::thread other([&] { Workload(context, "gemm", cpu).launch(); });
  while (!logging) std::this_thread::yield();
  alarm(60);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    Workload(context, "gemm", cpu).launch();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  alarm(0);
  EXPECT_EQ(status, 0);
  forked = true;
  forked.notify_all();
  other.join();
}
#endif

}  // namespace
}  // namespace rocd
