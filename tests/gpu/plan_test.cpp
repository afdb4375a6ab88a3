// Planning, and the host build driven by plans alone: no HIP runtime stands in between, so operands
// can lie in address ranges far larger than the machine's memory.
#include "providers/builtin_gpu/plan.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "common/codebooks.hpp"
#include "host/workgroup.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

constexpr Hardware kMi300 = {{gpu::Family::kCdna2, 64}, 304};
constexpr int64_t kFar = int64_t{1} << 32;

Problem attention(int64_t heads_q, int64_t heads_k, int64_t seq_q, int64_t seq_k, int64_t dim) {
  Problem problem = {.op = ROCD_OP_ATTENTION_FORWARD, .type = ROCD_TYPE_F16};
  problem.as.attention = {.batch = 1,
                          .heads_q = heads_q,
                          .heads_k = heads_k,
                          .seq_q = seq_q,
                          .seq_k = seq_k,
                          .dim = dim,
                          .dim_v = dim,
                          .window_left = ROCD_WINDOW_OPEN,
                          .window_right = ROCD_WINDOW_OPEN};
  return problem;
}

Problem gemm(int64_t m, int64_t n, int64_t k) {
  Problem problem = {.op = ROCD_OP_GEMM, .type = ROCD_TYPE_F32};
  problem.as.gemm = {.batch = {1, 1}, .m = m, .n = n, .k = k, .alpha = 1};
  return problem;
}

int64_t workgroups(const Problem& problem) {
  const Step step = make_plan(problem, kMi300, nullptr).main;
  return step.grid[0] * step.grid[1] * step.grid[2];
}

TEST(Plan, SmallGridsAreSplitUntilEveryComputeUnitHasWork) {
  EXPECT_GE(workgroups(attention(32, 8, 1, 8192, 128)), kMi300.compute_units);
  EXPECT_GE(workgroups(gemm(16, 4096, 4096)), kMi300.compute_units);
  EXPECT_GE(workgroups(gemm(4096, 16, 4096)), kMi300.compute_units);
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

  /// Runs only the last workgroup of the grid.
  static void run_last(const Problem& problem) {
    static void* library = dlopen(HOST_KERNELS, RTLD_NOW);
    ASSERT_NE(library, nullptr);
    const auto find =
        reinterpret_cast<decltype(&host_kernel_find)>(dlsym(library, "host_kernel_find"));
    const auto launch =
        reinterpret_cast<decltype(&host_kernel_launch)>(dlsym(library, "host_kernel_launch"));
    Plan plan = make_plan(problem, kMi300, nullptr);
    const auto last = [&](int axis) { return static_cast<uint32_t>(plan.main.grid[axis] - 1); };
    const uint32_t grid[] = {1, 1, 1};
    const uint32_t block[] = {static_cast<uint32_t>(plan.main.threads), 1, 1};
    std::visit(
        [&](auto& arguments) {
          arguments.origin = {last(0), last(1), last(2)};
          EXPECT_EQ(
              launch(find(plan.main.variant->name), grid, block, &arguments, sizeof arguments), 0);
        },
        plan.arguments);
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

TEST_F(WideOffsets, AttentionReachesFarRows) {
  // Two queries of zeros weigh two keys equally.
  Problem problem = attention(1, 1, 2, 2, 4);
  problem.type = ROCD_TYPE_F32;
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
    EXPECT_EQ(values[count - 1], 4 * codebooks::kNf4Values[10]);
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
