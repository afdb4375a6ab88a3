// Planning, and the host build driven by plans alone: no HIP runtime stands in between, so operands
// can lie in address ranges far larger than the machine's memory.
#include "providers/builtin_gpu/plan.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>
#include <vector>

#include "common/codebooks.hpp"
#include "host/workgroup.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

constexpr Hardware kMi300 = {{gpu::Family::kCdna2, 64}, 304};
constexpr int64_t kFar = int64_t{1} << 32;

Problem attention(int64_t heads_q, int64_t heads_k, int64_t seq_q, int64_t seq_k, int64_t dim,
                  rocd_type type = ROCD_TYPE_F16) {
  Problem problem = {.op = ROCD_OP_ATTENTION_FORWARD, .type = type};
  problem.as.attention = {.batch = 1,
                          .heads_q = heads_q,
                          .heads_k = heads_k,
                          .seq_q = seq_q,
                          .seq_k = seq_k,
                          .dim = dim,
                          .dim_v = dim,
                          .window_left = ROCD_WINDOW_OPEN,
                          .window_right = ROCD_WINDOW_OPEN,
                          .kv_type = type,
                          .v_scale = 1};
  return problem;
}

Problem gemm(int64_t m, int64_t n, int64_t k) {
  Problem problem = {.op = ROCD_OP_GEMM, .type = ROCD_TYPE_F32};
  problem.as.gemm = {.batch = {1, 1}, .m = m, .n = n, .k = k, .alpha = 1};
  return problem;
}

/// With the planner's first choice of kernel.
LaunchPlan make_plan(const Problem& problem, const Hardware& hardware, void* workspace,
                     int variant = 0) {
  const Choice choice{*order_kernels(problem, hardware.target, variant).begin(),
                      splitting_of(problem, variant)};
  return make_plan(problem, hardware, choice, workspace);
}

int64_t workgroups(const Problem& problem) {
  const Step step = make_plan(problem, kMi300, nullptr).main;
  return step.grid[0] * step.grid[1] * step.grid[2];
}

void run_step(LaunchPlan& plan, const Step& step, bool only_last_workgroup) {
  static void* library = dlopen(HOST_KERNELS, RTLD_NOW);
  ASSERT_NE(library, nullptr);
  const auto find =
      reinterpret_cast<decltype(&host_kernel_find)>(dlsym(library, "host_kernel_find"));
  const auto launch =
      reinterpret_cast<decltype(&host_kernel_launch)>(dlsym(library, "host_kernel_launch"));
  uint32_t first[3], grid[3];
  for (int axis = 0; axis < 3; ++axis) {
    first[axis] = only_last_workgroup ? step.grid[axis] - 1 : 0;
    grid[axis] = step.grid[axis] - first[axis];
  }
  const uint32_t block[] = {static_cast<uint32_t>(step.threads), 1, 1};
  plan.set_origin({first[0], first[1], first[2]});
  EXPECT_EQ(launch(find(step.entry->name), grid, block, plan.arguments, plan.argument_bytes), 0);
}

void run_whole(const Problem& problem, const Hardware& hardware = kMi300) {
  // NaNs, so that a part which nothing wrote shows.
  std::vector<char> workspace(make_plan(problem, hardware, nullptr).workspace_bytes, -1);
  LaunchPlan plan = make_plan(problem, hardware, workspace.data());
  for (const Step* step : plan.steps()) {
    if (step->entry) run_step(plan, *step, false);
  }
}

/// "name: kernel x workgroups" for each variant.
std::vector<std::string> variants(const Problem& problem) {
  std::vector<std::string> all;
  for (int variant = 1; !variant_name(problem, variant).empty(); ++variant) {
    const Step step = make_plan(problem, kMi300, nullptr, variant).main;
    all.push_back(
        text("{}: {} x {}", variant_name(problem, variant), step.entry->name, step.grid[0]));
  }
  return all;
}

TEST(Plan, VariantsAreTilesAndDegreesOfSplitting) {
  // 304 compute units want 304 workgroups of four waves, or 1216 of one, over 32 KV heads.
  EXPECT_THAT(variants(attention(32, 32, 1, 16384, 128)),
              testing::ElementsAre("prefill-split: rocd_attention_128_f16 x 9",
                                   "prefill-unsplit: rocd_attention_128_f16 x 1",
                                   "prefill-split-less: rocd_attention_128_f16 x 4",
                                   "prefill-split-more: rocd_attention_128_f16 x 19",
                                   "decode-split: rocd_decode_128_f16 x 38",
                                   "decode-unsplit: rocd_decode_128_f16 x 1",
                                   "decode-split-less: rocd_decode_128_f16 x 19",
                                   "decode-split-more: rocd_decode_128_f16 x 76"));
  EXPECT_THAT(variants(gemm(256, 256, 4096)),
              testing::IsSupersetOf({"square-unsplit: rocd_gemm_f32 x 4",
                                     "skinny-unsplit: rocd_gemm_skinny_f32 x 64"}));
}

TEST(Plan, AVariantThatDoesNotApplyLeavesTheChoiceToThePlanner) {
  const Problem wide = attention(8, 8, 1, 8192, 256);
  Problem dropping = attention(8, 8, 1, 8192, 64);
  dropping.as.attention.dropout = 0.5F;
  Problem doubles = gemm(8, 128, 4096);
  doubles.type = ROCD_TYPE_F64;
  for (const Problem& problem : {wide, dropping, doubles}) {
    EXPECT_EQ(variants(problem).size(), 4);
    const Step planned = make_plan(problem, kMi300, nullptr).main;
    for (const int variant : {-1, 6, 99}) {
      const Step step = make_plan(problem, kMi300, nullptr, variant).main;
      EXPECT_EQ(step.entry, planned.entry);
      EXPECT_EQ(step.grid, planned.grid);
    }
  }
}

TEST(Plan, SmallGridsAreSplitUntilEveryComputeUnitHasWork) {
  EXPECT_GE(workgroups(attention(32, 8, 1, 8192, 128)), kMi300.compute_units);
  EXPECT_GE(workgroups(gemm(16, 4096, 4096)), kMi300.compute_units);
  EXPECT_GE(workgroups(gemm(4096, 16, 4096)), kMi300.compute_units);
}

TEST(Plan, CausalTilesAreSplitByTheKeysThatTheySee) {
  Problem problem = attention(8, 8, 2048, 2048, 128);
  problem.as.attention.window_right = 0;
  const LaunchPlan plan = make_plan(problem, kMi300, nullptr);
  gpu::AttentionArguments arguments;
  std::memcpy(&arguments, plan.arguments, sizeof arguments);
  // Tile t of 16 sees 2t tiles of keys, and no workgroup takes more than 9.
  EXPECT_THAT(arguments.tiles_with_split, testing::ElementsAre(16, 12, 7, 3, 0, 0, 0, 0));
  EXPECT_EQ(workgroups(problem), kMi300.compute_units);
}

TEST(Plan, TilesThatSeeAWholeWindowAreSplitAlike) {
  Problem problem = attention(8, 8, 2048, 2048, 128);
  problem.as.attention.window_left = 511;
  problem.as.attention.window_right = 0;
  const LaunchPlan plan = make_plan(problem, kMi300, nullptr);
  gpu::AttentionArguments arguments;
  std::memcpy(&arguments, plan.arguments, sizeof arguments);
  // From the third on, a tile sees more than half of a window's 10 tiles of keys.
  EXPECT_THAT(arguments.tiles_with_split, testing::ElementsAre(16, 14, 0, 0, 0, 0, 0, 0));
}

TEST(Plan, WorkgroupsThatShareOperandsAreDealtToOneDie) {
  std::set<std::pair<uint32_t, uint32_t>> places;
  for (uint32_t launched = 0; launched < 5 * 16; ++launched) {
    const auto [x, y] = gpu::interleave_heads({launched % 5, launched / 5}, 5, 3);
    EXPECT_EQ(y % 8, launched % 8);
    EXPECT_EQ(x, launched % 40 / 8);
    places.emplace(x, y);
  }
  EXPECT_EQ(places.size(), 5 * 16);

  std::vector<uint32_t> tiles(11);
  for (uint32_t launched = 0; launched < 11; ++launched)
    tiles[launched] = gpu::gather_on_die(launched, 11, 3);
  EXPECT_THAT(tiles, testing::ElementsAre(0, 2, 4, 6, 7, 8, 9, 10, 1, 3, 5));
}

TEST(Plan, FewKeyHeadsHaveTheirGradientsSummedInParts) {
  Problem problem = attention(32, 8, 2048, 2048, 128);
  problem.op = ROCD_OP_ATTENTION_BACKWARD;
  // 16 tiles for each part of dk and of dv, and for each of four heads of dq.
  EXPECT_THAT(variants(problem), testing::ElementsAre("split: rocd_backward_128_f16 x 192",
                                                      "unsplit: rocd_backward_128_f16 x 96",
                                                      "split-less: rocd_backward_128_f16 x 128",
                                                      "split-more: rocd_backward_128_f16 x 192"));
  problem.as.attention.batch = 4;
  EXPECT_EQ(make_plan(problem, kMi300, nullptr).merge.entry, nullptr);
}

TEST(Plan, AMaskThatHeadsShareIsMappedOnce) {
  Problem problem = attention(32, 8, 8192, 8192, 128);
  problem.features = ROCD_FEATURE_BOOL_MASK;
  problem.as.attention.rows_q = 8192;
  problem.as.attention.mask = {&problem, {0, 0, 8192, 1}};
  EXPECT_EQ(make_plan(problem, kMi300, nullptr).workspace_bytes, 8192 * 8192 / 128);
}

TEST(Plan, TheMapGrowsOnlyWithWhatSequencesCanRead) {
  Problem problem = attention(32, 8, 8192, 8192, 128);
  rocd_attention_problem& p = problem.as.attention;
  problem.features = ROCD_FEATURE_BOOL_MASK;
  p.rows_q = 8192;
  p.mask = {&problem, {0, 0, 1, 0}};
  EXPECT_EQ(make_plan(problem, kMi300, nullptr).workspace_bytes, 8192 / 4);

  p.batch = 128;
  p.rows_q = p.rows_k = p.batch * 8192;
  p.cu_seqlens_q = p.cu_seqlens_k = {&problem, 1};
  p.mask = {&problem, {0, 0, p.rows_k, 1}};
  EXPECT_EQ(make_plan(problem, kMi300, nullptr).workspace_bytes,
            p.batch * (8192 + 32) * 8192 / 128);
}

TEST(Plan, AddressesDoNotChangeTheKernel) {
  Problem problem = attention(1, 1, 256, 256, 576);
  rocd_attention_problem& p = problem.as.attention;
  p.dim_v = 512;
  p.q = p.k = p.v = {&problem, {0, 0, 576, 1}};
  const char* with_one_address = make_plan(problem, kMi300, nullptr).main.entry->name;
  p.v.data = &p.dim;
  EXPECT_STREQ(make_plan(problem, kMi300, nullptr).main.entry->name, with_one_address);
}

TEST(Plan, OneWorkgroupReadsALatentForSixteenHeads) {
  Problem problem = attention(16, 1, 1, 100, 576);
  problem.as.attention.dim_v = 512;
  problem.as.attention.q = problem.as.attention.k =
      problem.as.attention.v = {&problem, {0, 0, 576, 1}};
  EXPECT_STREQ(make_plan(problem, kMi300, nullptr).main.entry->name, "rocd_decode_latent_f16");
  EXPECT_EQ(workgroups(problem), 1);
}

TEST(Plan, LargeGridsNeedNoWorkspace) {
  EXPECT_EQ(make_plan(attention(8, 8, 8192, 8192, 128), kMi300, nullptr).workspace_bytes, 0);
  EXPECT_EQ(make_plan(gemm(4096, 4096, 4096), kMi300, nullptr).workspace_bytes, 0);
}

TEST(Plan, TheWorkspaceOfTheLongestSequenceServesEveryShorterOne) {
  uint64_t before = 0;
  for (int64_t keys = 0; keys < 40'000; keys += 37) {
    const uint64_t bytes =
        make_plan(attention(32, 8, 1, keys, 128), kMi300, nullptr).workspace_bytes;
    ASSERT_GE(bytes, before) << keys;
    before = bytes;
  }
  EXPECT_GT(before, 0);
  EXPECT_LT(before, 4 << 20);
}

TEST(Plan, CountsBeyondTheKernelsAreDeclinedWithBothValues) {
  Reason reason;
  EXPECT_TRUE(within_limits(attention(1, 1, 1, (1 << 30) - 1, 64), {}));
  EXPECT_FALSE(within_limits(attention(1, 1, 1, 1 << 30, 64), Why(reason)));
  EXPECT_EQ(reason.code, "size_limit");
  EXPECT_EQ(reason.message, "keys 1073741824, limit 1073741823");
  EXPECT_FALSE(within_limits(attention(8, 1, 1 << 27, 1, 64), {}));
  EXPECT_TRUE(within_limits(gemm(kFar, 1, kFar), {}));
  EXPECT_FALSE(within_limits(gemm(kFar, kFar, 1), {}));
}

/// Zeros that take no memory until they are touched.
class WideOffsets : public testing::Test {
 protected:
  template <class T>
  T* reserve(int64_t count) {
    const std::size_t bytes = count * sizeof(T);
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    mappings_.emplace_back(start, [bytes](void* own) { munmap(own, bytes); });
    return static_cast<T*>(start);
  }

  /// Runs only the last workgroup of the grid, which on one die has the last tile.
  static void run_last(const Problem& problem) {
    LaunchPlan plan = make_plan(problem, {kMi300.target, 104}, nullptr);
    run_step(plan, plan.main, true);
  }

  rocd_packed_4bit reserve_weights(int64_t count) {
    return {.count = count,
            .blocksize = 64,
            .format = ROCD_FORMAT_NF4,
            .packed = {reserve<uint8_t>(count / 2), 1},
            .absmax = {reserve<float>(count / 64), 1}};
  }

 private:
  std::vector<std::shared_ptr<void>> mappings_;
};

// The stand-in GPUs are too small for these grids.
TEST(LargeGpu, UnevenSplitsAndInterleavedHeadsCoverEveryRow) {
  constexpr int64_t kHeads = 4, kQueries = 300, kKeys = 390;
  Problem problem = attention(kHeads, kHeads / 2, kQueries, kKeys, 4, ROCD_TYPE_F32);
  std::vector<float> zeros(4), v(2 * kKeys), out(kHeads * kQueries * 4);
  std::iota(v.begin(), v.end(), 0.0F);
  rocd_attention_problem& call = problem.as.attention;
  call.scale = 1;
  call.bottom_right = 1;
  call.window_right = 0;
  call.q = call.k = {zeros.data(), {0, 0, 0, 1}};
  call.v = {v.data(), {0, kKeys, 1, 0}};
  call.out = {out.data(), {0, kQueries * 4, 4, 1}};
  const Hardware hardware = {kMi300.target, 24};
  ASSERT_EQ(make_plan(problem, hardware, nullptr).main.grid[0], 3 + 3 + 2 + 2 + 1);
  run_whole(problem, hardware);
  for (int64_t row = 0; row < kHeads * kQueries; ++row) {
    const int64_t first = row / kQueries / 2 * kKeys,
                  last = first + row % kQueries + kKeys - kQueries;
    ASSERT_NEAR(out[row * 4], static_cast<double>(first + last) / 2, 1e-3) << row;
  }
}

TEST(LargeGpu, TilesThatAreGatheredOnDiesCoverTheProduct) {
  constexpr int64_t kColumns = 11 * 64;
  Problem problem = gemm(1, kColumns, 1);
  std::vector<float> row(kColumns), out(kColumns);
  std::iota(row.begin(), row.end(), 1.0F);
  problem.as.gemm.a = {row.data()};
  problem.as.gemm.b = {row.data(), {0, 0, 0, 1}};
  problem.as.gemm.out = {out.data(), {0, 0, 0, 1}};
  run_whole(problem);
  EXPECT_EQ(out, row);
}

TEST_F(WideOffsets, AttentionReachesFarRows) {
  // Two queries of zeros weigh two keys equally.
  Problem problem = attention(1, 1, 2, 2, 4, ROCD_TYPE_F32);
  auto* data = reserve<float>(kFar + 16);
  const auto view = [&](int first) { return rocd_view{data + first, {0, 0, kFar, 1}}; };
  rocd_attention_problem& call = problem.as.attention;
  call.scale = 1;
  call.q = call.k = view(0);
  call.v = view(4);
  call.out = view(8);
  data[7] = 2;
  data[kFar + 7] = 8;
  run_last(problem);
  EXPECT_EQ(data[kFar + 11], 5);
}

TEST_F(WideOffsets, GradientsReachFarHeadsAndRows) {
  // Each of two heads has two queries of zeros, which see one key. Far rows are copied first.
  for (const auto& [head_stride, row_stride] :
       {std::pair<int64_t, int64_t>{kFar, 32}, {32, kFar}}) {
    Problem problem = attention(2, 2, 2, 1, 4, ROCD_TYPE_F32);
    problem.op = ROCD_OP_ATTENTION_BACKWARD;
    auto* data = reserve<float>(kFar + 64);
    const auto view = [&](int first) {
      return rocd_view{data + first, {0, head_stride, row_stride, 1}};
    };
    rocd_attention_problem& call = problem.as.attention;
    call.rows_q = 2;
    call.rows_k = 1;
    call.q = call.k = call.v = call.out = call.lse = view(0);
    call.dout = view(4);
    call.dq = view(8);
    call.dk = view(12);
    call.dv = view(16);
    data[head_stride + 7] = 2;
    data[kFar + 32 + 7] = 3;
    data[kFar + 32 + 11] = 1;
    run_whole(problem);
    EXPECT_EQ(data[head_stride + 19], 5);
    EXPECT_EQ(data[kFar + 32 + 11], 0);
  }
}

TEST_F(WideOffsets, GemmReachesFarRows) {
  Problem problem = gemm(1, kFar + 3, 1);
  float factor = 3;
  auto* row = reserve<float>(kFar + 3);
  auto* out = reserve<float>(kFar + 3);
  problem.as.gemm.a = {&factor};
  problem.as.gemm.b = {row, {0, 0, 0, 1}};
  problem.as.gemm.out = {out, {0, 0, 0, 1}};
  row[kFar + 2] = 5;
  run_last(problem);
  EXPECT_EQ(out[kFar + 2], 15);
}

TEST_F(WideOffsets, ConversionsReachFarValues) {
  for (const int64_t count : {kFar + gpu::kConvertValues, kFar + 64}) {
    Problem problem = {.op = ROCD_OP_QUANTIZE_4BIT, .type = ROCD_TYPE_F32};
    auto* values = reserve<float>(count);
    problem.as.convert_4bit = {reserve_weights(count), {1, 1, 1, count}, {values, {0, 0, 0, 1}}};
    values[count - 2] = -4;
    values[count - 1] = 1;
    run_last(problem);
    problem.op = ROCD_OP_DEQUANTIZE_4BIT;
    run_last(problem);
    EXPECT_EQ(values[count - 1], 4 * impl::codebook_of(ROCD_FORMAT_NF4).values[10]);
  }
}

TEST_F(WideOffsets, ProductsReachFarWeights) {
  constexpr int64_t kDepth = 64;
  constexpr int64_t kRows = kFar / kDepth + 1;
  for (const int64_t m : {1, 2}) {
    Problem problem = {.op = ROCD_OP_MATMUL_4BIT, .type = ROCD_TYPE_F32};
    const rocd_packed_4bit weights = reserve_weights(kRows * kDepth);
    std::vector<float> ones(kDepth, 1.0f);
    auto* out = reserve<float>(m * kRows);
    problem.as.matmul_4bit = {
        weights, m, kRows, kDepth, {ones.data(), {0, 0, 0, 1}}, {out, {0, 0, kRows, 1}}};
    std::fill_n(static_cast<uint8_t*>(weights.packed.data) + kFar / 2, kDepth / 2, 0xff);
    static_cast<float*>(weights.absmax.data)[kFar / 64] = 3;
    run_last(problem);
    EXPECT_EQ(out[m * kRows - 1], 3 * kDepth);
  }
}

}  // namespace
}  // namespace rocd::impl::builtin_gpu
