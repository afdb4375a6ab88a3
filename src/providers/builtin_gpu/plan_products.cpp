// Plans GEMM and the 4-bit operations, whose product is GEMM with another reader of B.
#include <algorithm>
#include <bit>
#include <utility>

#include "providers/builtin_gpu/planning.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

using gpu::Kernel;

// A split must have enough work to pay for its trip through the workspace.
constexpr int64_t kLeastSplitBytes = 512;
constexpr int64_t kMostGemmSplits = 64;
// Up to here, a few skinny tiles waste less than one square one.
constexpr int64_t kMostSkinnyRows = 48;

rocd_view transposed(rocd_view view) {
  std::swap(view.stride[2], view.stride[3]);
  return view;
}

gpu::Layout layout_of(const rocd_view& view, int64_t rows, int tile_rows, rocd_type type) {
  if (view.stride[3] == 1) return gpu::Layout::kAlongDepth;
  // Only a tile's worth of rows lets the last tile move back and stay whole.
  const bool whole_packs = rows >= tile_rows || rows * type_bytes(type) % 16 == 0;
  return view.stride[2] == 1 && whole_packs ? gpu::Layout::kAlongRows : gpu::Layout::kScattered;
}

LaunchPlan plan_tiles(gpu::GemmArguments arguments, int64_t outer_batch, const Hardware& hardware,
                      Choice choice, void* workspace) {
  const gpu::ProductShape shape =
      gpu::gemm_shape(choice.entry->kernel, arguments.type, hardware.target);
  const rocd_type type = arguments.type;
  arguments.a.layout = layout_of(arguments.a.view, arguments.m, shape.m, type);
  arguments.tiles_m = ceil_div(arguments.m, shape.m);
  arguments.tiles_n = ceil_div(arguments.n, shape.n);
  LaunchPlan plan;
  plan.main = {choice.entry,
               {int64_t{arguments.tiles_m} * arguments.tiles_n, arguments.inner_batch, outer_batch},
               shape.threads};

  // Memory bounds the skinny tile, so it needs more loads in flight than the square one.
  const bool skinny = shape.m < shape.n;
  const int waves = !skinny ? 4 : shape.threads == gpu::kMostThreads ? 8 : 6;
  const int64_t tiles = ceil_div(arguments.k, shape.depth);
  const int64_t most = tiles * shape.depth * type_bytes(type) / (skinny ? 2 : 1) / kLeastSplitBytes;
  const int64_t wanted = count_splits(plan.main, hardware, waves, choice.splitting,
                                      std::min({kMostGemmSplits, most, tiles / 2}));
  const int64_t tiles_each = std::max<int64_t>(1, ceil_div(tiles, wanted));
  const int64_t splits = std::max<int64_t>(1, ceil_div(tiles, tiles_each));
  arguments.splits = splits;
  arguments.split_depth = tiles_each * shape.depth;
  arguments.die_shift = die_shift(hardware);
  if (splits > 1) {
    const int64_t outputs = arguments.m * arguments.n;
    plan.main.grid[0] *= splits;
    plan.merge = {find_entry_point(Kernel::kGemmReduce, type),
                  {ceil_div(outputs, gpu::kPlainThreads), arguments.inner_batch, outer_batch},
                  gpu::kPlainThreads};
    plan.workspace_bytes = outer_batch * arguments.inner_batch * splits * outputs *
                           std::max<int64_t>(type_bytes(type), sizeof(float));
    arguments.partial = workspace;
  }
  plan.set_arguments(arguments);
  return plan;
}

/// The skinny tile is short along m, and outputs are written along n.
bool better_transposed(const rocd_gemm_problem& problem) {
  if (std::min(problem.m, problem.n) <= kMostSkinnyRows) return problem.n < problem.m;
  return problem.out.stride[2] < problem.out.stride[3];
}

gpu::Weights4Bit describe_weights(const rocd_packed_4bit& packed) {
  const auto shift = [](uint64_t size) { return static_cast<uint32_t>(std::countr_zero(size)); };
  const uint32_t block_shift = shift(packed.blocksize);
  if (packed.nested_blocksize == 0) {
    return {packed, packed.absmax, {packed.absmax.data, 0}, block_shift, block_shift};
  }
  return {packed, packed.nested_absmax, packed.absmax,
          std::min(63u, block_shift + shift(packed.nested_blocksize)), block_shift};
}

bool is_in_runs(const rocd_matmul_4bit_problem& problem) {
  return problem.k % gpu::kCodeRun == 0 && problem.weights.packed.stride == 1;
}

bool matmul_applies(Kernel kernel, const Problem& problem) {
  const rocd_matmul_4bit_problem& p = problem.as.matmul_4bit;
  const gpu::Rows rows = row_of(kernel).rows;
  return rows == gpu::Rows::kMany ||
         ((rows == gpu::Rows::kFew || p.m == 1) && is_in_runs(p) && p.x.stride[3] == 1);
}

bool gemm_is_skinny(const Problem& problem, gpu::Target /*target*/) {
  return std::min(problem.as.gemm.m, problem.as.gemm.n) <= kMostSkinnyRows;
}

bool matmul_is_skinny(const Problem& problem, gpu::Target /*target*/) {
  return problem.as.matmul_4bit.m <= kMostSkinnyRows;
}

bool tiles_below_limit(int64_t m, int64_t n, Why why) {
  const gpu::ProductShape smallest = gpu::gemm_shape(Kernel::kGemmSkinny, ROCD_TYPE_F32, {});
  return below_limit("output tiles",
                     static_cast<double>(ceil_div(std::min(m, n), smallest.m)) *
                         static_cast<double>(ceil_div(std::max(m, n), smallest.n)),
                     why);
}

bool gemm_within_limits(const Problem& problem, Why why) {
  const rocd_gemm_problem& p = problem.as.gemm;
  return below_limit("batch size", static_cast<double>(std::max(p.batch[0], p.batch[1])), why) &&
         tiles_below_limit(p.m, p.n, why);
}

bool matmul_within_limits(const Problem& problem, Why why) {
  return tiles_below_limit(problem.as.matmul_4bit.m, problem.as.matmul_4bit.n, why);
}

bool conversion_within_limits(const Problem& problem, Why why) {
  const int64_t groups = problem.as.convert_4bit.weights.count / gpu::kConvertValues;
  return below_limit("groups of 4096 values", static_cast<double>(groups), why);
}

TileSize product_tile(Kernel kernel, rocd_type type, gpu::Target target) {
  if (row_of(kernel).rows == gpu::Rows::kOne) {
    return {1, int64_t{gpu::kPlainThreads} / target.wave * gpu::kMatvecRows,
            int64_t{target.wave} * gpu::kCodeRun};
  }
  const gpu::ProductShape shape = gpu::gemm_shape(kernel, type, target);
  return {shape.m, shape.n, shape.depth};
}

TileSize conversion_tile(Kernel, rocd_type, gpu::Target) { return {1, gpu::kConvertValues}; }

LaunchPlan plan_gemm(const Problem& whole, const Hardware& hardware, Choice choice,
                     void* workspace) {
  const rocd_gemm_problem& problem = whole.as.gemm;
  const rocd_type type = whole.type;
  gpu::GemmArguments arguments = {.m = problem.m,
                                  .n = problem.n,
                                  .k = problem.k,
                                  .inner_batch = static_cast<uint32_t>(problem.batch[1]),
                                  .type = type,
                                  .has_f32_result = result_type(whole) != type,
                                  .alpha = problem.k == 0 ? 0.0 : problem.alpha,
                                  .beta = problem.beta,
                                  .c = problem.c,
                                  .out = problem.out,
                                  .a = {problem.a},
                                  .b = {transposed(problem.b)}};
  if (better_transposed(problem)) {
    std::swap(arguments.m, arguments.n);
    std::swap(arguments.a, arguments.b);
    arguments.c = transposed(problem.c);
    arguments.out = transposed(problem.out);
  }
  arguments.b.layout =
      layout_of(arguments.b.view, arguments.n,
                gpu::gemm_shape(choice.entry->kernel, type, hardware.target).n, type);
  return plan_tiles(arguments, problem.batch[0], hardware, choice, workspace);
}

LaunchPlan plan_matmul(const Problem& whole, const Hardware& hardware, Choice choice,
                       void* workspace) {
  const rocd_matmul_4bit_problem& problem = whole.as.matmul_4bit;
  const rocd_type type = whole.type;
  const gpu::GemmArguments arguments = {
      .m = problem.m,
      .n = problem.n,
      .k = problem.k,
      .inner_batch = 1,
      .type = type,
      .alpha = 1.0,
      .beta = 1.0,
      .c = {problem.bias.data, {0, 0, 0, problem.bias.stride}},
      .out = problem.out,
      .a = {problem.x},
      .b = {.layout = is_in_runs(problem) ? gpu::Layout::kAlongDepth : gpu::Layout::kScattered},
      .weights = describe_weights(problem.weights)};
  if (row_of(choice.entry->kernel).rows == gpu::Rows::kOne) {
    const TileSize tile = product_tile(choice.entry->kernel, type, hardware.target);
    return plain_plan(choice, ceil_div(problem.n, tile.columns), arguments);
  }
  return plan_tiles(arguments, 1, hardware, choice, workspace);
}

LaunchPlan plan_conversion(const Problem& whole, const Hardware&, Choice choice,
                           void* /*workspace*/) {
  const rocd_convert_4bit_problem& problem = whole.as.convert_4bit;
  const rocd_type type = whole.type;
  const int64_t count = problem.weights.count;
  gpu::ConvertArguments arguments = {.weights = describe_weights(problem.weights),
                                     .values = problem.values,
                                     .type = type,
                                     .dense = problem.shape[3] == count &&
                                              problem.values.stride[3] == 1 &&
                                              problem.weights.packed.stride == 1};
  std::ranges::copy(problem.shape, arguments.shape);
  return plain_plan(choice, ceil_div(count, gpu::kConvertValues), arguments);
}

}  // namespace

constinit const Planner planners::gemm = {.within_limits = gemm_within_limits,
                                          .tile = product_tile,
                                          .plan = plan_gemm,
                                          .has_few_rows = gemm_is_skinny,
                                          .tile_names = {"square", "skinny"}};

constinit const Planner planners::matmul_4bit = {.within_limits = matmul_within_limits,
                                                 .tile = product_tile,
                                                 .plan = plan_matmul,
                                                 .applies = matmul_applies,
                                                 .has_few_rows = matmul_is_skinny,
                                                 .tile_names = {"square", "skinny"}};

constinit const Planner planners::quantize_4bit = {conversion_within_limits, conversion_tile,
                                                   plan_conversion};
constinit const Planner planners::dequantize_4bit = {conversion_within_limits, conversion_tile,
                                                     plan_conversion};

}  // namespace rocd::impl::builtin_gpu
