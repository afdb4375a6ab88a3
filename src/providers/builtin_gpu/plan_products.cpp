// Plans GEMM and the 4-bit operations, whose product is GEMM with another reader of B.
#include <algorithm>
#include <bit>
#include <utility>

#include "providers/builtin_gpu/planning.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

using gpu::Kernel;

// A split must have enough work to pay for its trip through the workspace.
constexpr int64_t kLeastSplitTiles = 8;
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

void add_tiles(KernelOrder& order, Kernel square, Kernel skinny, rocd_type type, bool few_rows) {
  order.add(few_rows ? skinny : square, type);
  order.add(few_rows ? square : skinny, type);
}

Plan plan_tiles(gpu::GemmArguments arguments, int64_t outer_batch, const Hardware& hardware,
                Choice choice, void* workspace) {
  const gpu::GemmShape shape = gpu::gemm_shape(choice.entry->kernel);
  const rocd_type type = arguments.type;
  arguments.a.layout = layout_of(arguments.a.view, arguments.m, shape.m, type);
  arguments.tiles_m = divide_up(arguments.m, shape.m);
  arguments.tiles_n = divide_up(arguments.n, shape.n);
  Plan plan;
  plan.main = {choice.entry,
               {int64_t{arguments.tiles_m} * arguments.tiles_n, arguments.inner_batch, outer_batch},
               shape.threads};

  // Memory bounds the skinny tile, so it needs more loads in flight than the square one.
  const int64_t tile_depth = shape.depth_bytes / type_bytes(type);
  const int64_t tiles = divide_up(arguments.k, tile_depth);
  const int64_t splits =
      count_splits(plan.main, hardware, shape.m < shape.n ? 6 : 4, choice.splitting,
                   std::min(kMostGemmSplits, tiles / kLeastSplitTiles));
  arguments.splits = splits;
  arguments.split_depth = divide_up(tiles, splits) * tile_depth;
  if (splits > 1) {
    const int64_t outputs = arguments.m * arguments.n;
    plan.main.grid[0] *= splits;
    plan.merge = {find_entry_point(Kernel::kGemmReduce, type),
                  {divide_up(outputs, gpu::kPlainThreads), arguments.inner_batch, outer_batch},
                  gpu::kPlainThreads};
    plan.workspace_bytes = outer_batch * arguments.inner_batch * splits * outputs *
                           std::max<int64_t>(type_bytes(type), sizeof(float));
    arguments.partial = workspace;
  }
  plan.arguments = arguments;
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

}  // namespace

KernelOrder order_gemm(const rocd_gemm_problem& problem, rocd_type type,
                       std::optional<bool> few_rows) {
  KernelOrder order;
  add_tiles(order, Kernel::kGemm, Kernel::kGemmSkinny, type,
            few_rows.value_or(std::min(problem.m, problem.n) <= kMostSkinnyRows));
  return order;
}

KernelOrder order_matmul_4bit(const rocd_matmul_4bit_problem& problem, rocd_type type,
                              std::optional<bool> few_rows) {
  KernelOrder order;
  if (!few_rows.has_value() && problem.m == 1 && is_in_runs(problem) && problem.x.stride[3] == 1) {
    order.add(Kernel::kMatvec4Bit, type);
  }
  add_tiles(order, Kernel::kMatmul4Bit, Kernel::kMatmul4BitSkinny, type,
            few_rows.value_or(problem.m <= kMostSkinnyRows));
  return order;
}

Plan plan_gemm(const rocd_gemm_problem& problem, rocd_type type, const Hardware& hardware,
               Choice choice, void* workspace) {
  gpu::GemmArguments arguments = {.m = problem.m,
                                  .n = problem.n,
                                  .k = problem.k,
                                  .inner_batch = static_cast<uint32_t>(problem.batch[1]),
                                  .type = type,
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
      layout_of(arguments.b.view, arguments.n, gpu::gemm_shape(choice.entry->kernel).n, type);
  return plan_tiles(arguments, problem.batch[0], hardware, choice, workspace);
}

Plan plan_matmul_4bit(const rocd_matmul_4bit_problem& problem, rocd_type type,
                      const Hardware& hardware, Choice choice, void* workspace) {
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
  if (choice.entry->kernel == Kernel::kMatvec4Bit) {
    const int rows = gpu::kPlainThreads / hardware.target.wave * gpu::kMatvecRows;
    return {.main = {choice.entry, {divide_up(problem.n, rows), 1, 1}, gpu::kPlainThreads},
            .arguments = arguments};
  }
  return plan_tiles(arguments, 1, hardware, choice, workspace);
}

Plan plan_convert(const rocd_convert_4bit_problem& problem, rocd_type type, Choice choice) {
  const int64_t count = problem.weights.count;
  gpu::ConvertArguments arguments = {.weights = describe_weights(problem.weights),
                                     .values = problem.values,
                                     .type = type,
                                     .dense = problem.shape[3] == count &&
                                              problem.values.stride[3] == 1 &&
                                              problem.weights.packed.stride == 1};
  std::ranges::copy(problem.shape, arguments.shape);
  return {.main = {choice.entry, {divide_up(count, gpu::kConvertValues), 1, 1}, gpu::kPlainThreads},
          .arguments = arguments};
}

}  // namespace rocd::impl::builtin_gpu
