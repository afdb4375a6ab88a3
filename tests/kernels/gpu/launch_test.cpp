// Graphs, errors and grids. Tests named Standin need the stand-in HIP runtime's faults or speed.
#include <gmock/gmock.h>

#include <set>

#include "kernels/gpu/fixture.hpp"
#include "support/json.hpp"

namespace rocd::suite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kHipOutOfMemory = 2;
constexpr int kHipLaunchOutOfResources = 701;

const GemmSpec kSplitGemm = {.type = Type::f16, .m = 4, .n = 20, .k = 1030};

class Launches : public OnGpu {
 protected:
  void expect_error(const Trial& trial, rocd_status status, const char* words) {
    try {
      run(trial);
      ADD_FAILURE() << "the call succeeded";
    } catch (const Error& error) {
      EXPECT_STREQ(rocd_status_name(error.status()), rocd_status_name(status));
      EXPECT_THAT(error.what(), HasSubstr(words));
    }
  }

  void verify_in_graph(Trial& trial) {
    const Placements placements = place(trial);
    prepare(trial);
    const Graph graph(stream_.get(), [&] { run(trial); });
    expect_results(trial, placements, false);
    graph.launch();
    expect_results(trial, placements);
  }
};

TEST_F(Launches, EveryOperationIsCapturedAfterPrepare) {
  verify_in_graph(*make_trial(AttentionSpec{.seq_q = 1, .seq_k = 300}, 1));
  verify_in_graph(*make_trial(AttentionSpec{.dim = 20, .dropout = 0.5F, .backward = true}, 7));
  verify_in_graph(*make_trial(kSplitGemm, 2));
  verify_in_graph(*make_trial(QuantizeSpec{.shape = {200}}, 3));
  verify_in_graph(*make_trial(DequantizeSpec{.shape = {200}}, 4));
  verify_in_graph(*make_trial(Matmul4bitSpec{}, 5));
}

TEST_F(Launches, ACapturedDropoutFollowsItsOffsetOnTheDevice) {
  const auto trial = make_trial(AttentionSpec{.dropout = 0.5F}, 4);
  const Placements placements = place(*trial);
  prepare(*trial);
  rocd_dropout& dropout = *std::get<Attention>(trial->operation()).dropout;
  const Buffer more(context_, kGpu, sizeof(int64_t));
  const Tensor view = more.view(i64, {1});
  const rocd_tensor offset = view.c();
  const Graph graph(stream_.get(), [&] {
    expect_error(*trial, ROCD_INVALID_ARGUMENT, "every replay would draw the same mask");
    dropout.device_offset = &offset;
    dropout.offset -= 7;
    run(*trial);
  });
  const auto replay = [&](int64_t value) {
    more.upload(&value, stream_.get());
    graph.launch();
    return placements[3].read_back(stream_.get());
  };
  const Bytes other = replay(8);
  EXPECT_NE(replay(7), other);
  expect_results(*trial, placements);
}

TEST_F(Launches, GraphsShareNoScratchAndPassItOnWhenDestroyed) {
  const auto trial = make_trial(kSplitGemm, 1);
  const Placements placements = place(*trial);
  prepare(*trial);
  const auto capture = [&] { return std::make_unique<Graph>(stream_.get(), [&] { run(*trial); }); };
  const auto free_bytes = [] {
    std::size_t free = 0, total = 0;
    EXPECT_EQ(call_hip("hipMemGetInfo", &free, &total), 0);
    return free;
  };
  const bool is_standin = hip_symbol("standin_hip_fail") != nullptr;
  std::vector<std::unique_ptr<Graph>> graphs;
  for (int i = 0; i < 2; ++i) {
    const std::size_t before = free_bytes();
    graphs.push_back(capture());
    // A real runtime may hand out small blocks from larger ones that it holds.
    EXPECT_TRUE(!is_standin || free_bytes() < before);
  }
  const std::size_t before = free_bytes();
  for (int i = 0; i < 20; ++i) {
    graphs[0].reset();
    graphs[0] = capture();
  }
  EXPECT_TRUE(!is_standin || free_bytes() == before);
  graphs[0]->launch();
  expect_results(*trial, placements);
}

TEST_F(Launches, AnUnpreparedCallDuringCaptureGetsAStatus) {
  const auto trial = make_trial(kSplitGemm, 1);
  const Placements placements = place(*trial);
  const auto other = make_trial(QuantizeSpec{.shape = {200}}, 2);
  const Placements others = place(*other);
  prepare(*other);
  const Graph graph(stream_.get(), [&] {
    expect_error(*trial, ROCD_NOT_PREPARED, "rocd_prepare");
    run(*other);
  });
  graph.launch();
  expect_results(*trial, placements, false);
  expect_results(*other, others);
}

TEST_F(Launches, OneGraphServesASequenceAsItGrows) {
  AttentionSpec spec = {.heads_q = 4, .seq_q = 1, .seq_k = 400, .lengths_k = {0}, .cached = true};
  const auto captured = make_trial(spec, 1);
  const Placements placements = place(*captured);
  prepare(*captured);
  const Graph graph(stream_.get(), [&] { run(*captured); });
  EXPECT_THAT(launched_names(), ElementsAre("rocd_decode_64_f16", "rocd_attention_combine"));

  for (const int64_t length : {0, 1, 130, 400}) {
    spec.lengths_k = {length};
    const auto grown = make_trial(spec, length);
    for (std::size_t i = 0; i < placements.size(); ++i) {
      const Operand& placed = captured->operands[i];
      const Bytes& image = grown->operands[i].image();
      ASSERT_EQ(image.size(), placed.image().size());
      const rocd_tensor tensor = placed.tensor().c();
      char* start = static_cast<char*>(tensor.data) + tensor.byte_offset - placed.first_byte();
      check(rocd_copy(context_.get(), start, kGpu, image.data(), cpu, image.size(), stream_.get()));
    }
    graph.launch();
    expect_results(*grown, placements);
  }
}

TEST_F(Launches, SplitSumsGiveTheSameBitsEveryTime) {
  for (const auto& trial :
       {make_trial(kSplitGemm, 1), make_trial(AttentionSpec{.seq_q = 2, .seq_k = 520}, 2)}) {
    const Placements placements = place(*trial);
    run(*trial);
    ASSERT_EQ(launched_.size(), 2);
    const Bytes first = placements.back().read_back(stream_.get());
    run(*trial);
    EXPECT_EQ(placements.back().read_back(stream_.get()), first);
  }
}

TEST_F(Launches, GradientsGiveTheSameBitsEveryTime) {
  const AttentionSpec spec = {
      .heads_q = 2, .seq_q = 140, .seq_k = 70, .dim = 16, .dropout = 0.1F, .backward = true};
  const auto trial = make_trial(spec, 1);
  const Placements placements = place(*trial);
  const auto images = [&] {
    run(*trial);
    std::vector<Bytes> all;
    for (const Placement& placement : placements) all.push_back(placement.read_back(stream_.get()));
    return all;
  };
  const std::vector<Bytes> first = images();
  EXPECT_EQ(images(), first);
  expect_results(*trial, placements);
}

TEST_F(Launches, AHostPointerIsRefusedAndTheContextLives) {
  const auto trial = make_trial(kSplitGemm, 1);
  const Placements placements = place(*trial);
  Bytes on_host = trial->operands[0].image();
  trial->operands[0].place(on_host.data(), kGpu);
  expect_error(*trial, ROCD_INVALID_ARGUMENT, "host");
  expect_results(*trial, placements, false);
  verify(kSplitGemm);
}

TEST_F(Launches, TooLargeAnAllocationFailsAndTheContextLives) {
  void* pointer = nullptr;
  EXPECT_EQ(rocd_malloc(context_.get(), kGpu, uint64_t{1} << 50, &pointer), ROCD_OUT_OF_MEMORY);
  EXPECT_THAT(rocd_last_error(), HasSubstr("OutOfMemory"));
  verify(kSplitGemm);
}

class Standin : public Launches {
 protected:
  void SetUp() override {
    if (!hip_symbol("standin_hip_fail")) GTEST_SKIP() << "the HIP runtime is real";
  }

  static void fail(const char* function, int64_t nth, int error) {
    reinterpret_cast<void (*)(const char*, int64_t, int)>(hip_symbol("standin_hip_fail"))(
        function, nth, error);
  }
};

TEST_F(Standin, NoMemoryForTheWorkspaceWritesNothingAndTheContextLives) {
  const auto trial = make_trial(kSplitGemm, 1);
  const Placements placements = place(*trial);
  fail("hipMalloc", 0, kHipOutOfMemory);
  expect_error(*trial, ROCD_OUT_OF_MEMORY, "OutOfMemory");
  fail(nullptr, 0, 0);
  expect_results(*trial, placements, false);
  verify(kSplitGemm);
}

TEST_F(Standin, AFailedLaunchNamesItsKernelAndTheContextLives) {
  const auto trial = make_trial(kSplitGemm, 1);
  const Placements placements = place(*trial);
  fail("hipModuleLaunchKernel", 1, kHipOutOfMemory);
  expect_error(*trial, ROCD_OUT_OF_MEMORY, "rocd_gemm_skinny_f16");
  expect_results(*trial, placements, false);
  fail("hipModuleLaunchKernel", 1, kHipLaunchOutOfResources);
  expect_error(*trial, ROCD_LAUNCH_FAILED, "rocd_gemm_skinny_f16");
  fail("hipModuleLaunchKernel", 2, kHipOutOfMemory);
  expect_error(*trial, ROCD_LAUNCH_FAILED, "rocd_gemm_reduce");
  EXPECT_EQ(call_hip("hipPeekAtLastError"), 0);
  verify(kSplitGemm);
}

TEST_F(Standin, TuningLaunchesEachVariantAndTheyAgree) {
  const auto trial = make_trial(AttentionSpec{.seq_q = 1, .seq_k = 260, .dim = 16}, 1);
  const Placements placements = place(*trial);
  const impl::Json result =
      impl::parse_json(context_.tune(std::get<Attention>(trial->operation()), options(),
                                     {.flags = ROCD_TUNE_DRY_RUN, .seconds = 1e-6}),
                       "the result");
  const auto contenders = impl::JsonView(result)["tuning"]["contenders"].items();
  EXPECT_EQ(contenders.size(), 1 + 8);
  for (const impl::JsonView contender : contenders) {
    EXPECT_TRUE(contender["reason"].is_null()) << contender["variant"].string();
  }
  std::set<std::string> seen;
  for (const Launched& one : launched_)
    seen.insert(one.kernel + " x " + std::to_string(one.grid[0]));
  EXPECT_THAT(seen, ElementsAre("rocd_attention_64_f16 x 1", "rocd_attention_64_f16 x 2",
                                "rocd_attention_combine x 1", "rocd_decode_64_f16 x 1",
                                "rocd_decode_64_f16 x 2"));
}

TEST_F(Standin, AGridBeyondHipsLimitIsLaunchedInParts) {
  // Nearly every sequence is empty, so nearly every workgroup ends at once.
  AttentionSpec spec = {.batch = 65535 + 2, .dim = 8};
  spec.lengths_q.resize(spec.batch);
  spec.lengths_q.front() = spec.lengths_q[65534] = spec.lengths_q.back() = 2;
  spec.lengths_k = spec.lengths_q;
  verify(spec);
  EXPECT_EQ(launched_.at(0).grid[2], spec.batch);
}

}  // namespace
}  // namespace rocd::suite
