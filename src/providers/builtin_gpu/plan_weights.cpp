// Plans the operations on checkpoints' weights.
#include <algorithm>

#include "common/round_to_nearest.hpp"
#include "ops/weights/geometry.hpp"
#include "providers/builtin_code.hpp"
#include "providers/builtin_gpu/planning.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

using gpu::Kernel;

/// A launch plan, its arguments, and the workspace that its passes fill.
class WeightsPlan {
 public:
  WeightsPlan(const Problem& problem, void* workspace)
      : arguments(weights_arguments(weights_of(problem), problem.type)),
        workspace_(static_cast<char*>(workspace)) {}

  LaunchPlan plan;
  gpu::WeightsArguments arguments;

  [[nodiscard]] Step step(Kernel kernel, int64_t x, int64_t y = 1, int64_t z = 1) const {
    return {find_entry_point(kernel, arguments.type), {x, y, z}, gpu::kPlainThreads};
  }

  template <class T>
  T* take(int64_t count) {
    const uint64_t start = plan.workspace_bytes;
    plan.workspace_bytes += round_up(count * int64_t{sizeof(T)}, ROCD_WORKSPACE_ALIGNMENT);
    return workspace_ != nullptr ? reinterpret_cast<T*>(workspace_ + start) : nullptr;
  }

  /// Adds the pass before it, and returns the one that writes the tiles.
  Step import_to(char* tiles) {
    const rocd_weight_matrix& weights = arguments.weights;
    arguments.tiles = tiles;
    if (weights.has_group_index != 0) {
      const int64_t groups = ceil_div(weights.k, weights.group_size);
      plan.before[0] =
          step(Kernel::kOrderColumns, ceil_div(groups, gpu::kPlainThreads), 1, weights.experts);
    }
    constexpr int64_t kColumns = int64_t{gpu::kPlainThreads} / kTileHeight * kSliceColumns;
    return step(Kernel::kImportTiles, ceil_div(weights.k, kColumns), arguments.layout.tiles,
                weights.experts);
  }

  /// Imports into the workspace whatever the kernels cannot read where it is.
  void make_readable() {
    const rocd_weight_matrix& weights = arguments.weights;
    const TileLayout& layout = arguments.layout;
    const bool is_dense = layout.codes == CodeKind::kDense;
    if (weights.imported != nullptr || weights.k == 0) return;
    const bool in_place = is_dense && weights.codes.stride[2] == 1 && weights.k % gpu::kOctet == 0;
    if (is_dense) {
      arguments.tiles = static_cast<char*>(weights.codes.data);
      arguments.dense_strides[0] =
          (in_place ? weights.codes.stride[0] : weights.n * layout.depth) * layout.scale_bytes;
      arguments.dense_strides[1] =
          (in_place ? weights.codes.stride[1] : layout.depth) * layout.scale_bytes;
    }
    if (!in_place) plan.before[1] = import_to(take<char>(layout.bytes));
  }

  LaunchPlan finish() {
    plan.set_arguments(arguments);
    return plan;
  }

 private:
  char* workspace_;
};

bool weights_within_limits(const Problem& problem, Why why) {
  const rocd_weight_matrix& weights = weights_of(problem);
  const auto rows = static_cast<double>(weights.experts * weights.n);
  // A row's bytes, and offsets in a tile, have 32 bits.
  return below_limit("rows of all experts", rows, why) &&
         below_limit("columns times 16", 16 * static_cast<double>(weights.k), why);
}

bool encoding_within_limits(const Problem& problem, Why why) {
  const rocd_weight_matrix& weights = weights_of(problem);
  return below_limit("groups",
                     static_cast<double>(weights.n * ceil_div(weights.k, weights.group_size)), why);
}

int64_t pairs_of(const Problem& problem) {
  return problem.as.matmul_quantized.m * problem.as.matmul_quantized.picks;
}

bool product_within_limits(const Problem& problem, Why why) {
  return weights_within_limits(problem, why) &&
         below_limit("rows times picks", static_cast<double>(pairs_of(problem)), why);
}

/// Grouping pays only once experts are likely to be picked more than once.
bool takes_pairs(Kernel kernel, const Problem& problem) {
  const rocd_matmul_quantized_problem& p = problem.as.matmul_quantized;
  return row_of(kernel).rows != gpu::Rows::kOne || p.m == 1 ||
         2 * pairs_of(problem) <= p.weights.experts;
}

bool has_few_pairs(const Problem& problem, gpu::Target target) {
  const int64_t most = target.has_matrix_cores(problem.type) ? 48 : 24;
  return pairs_of(problem) <= most * weights_of(problem).experts;
}

TileSize quantized_tile(Kernel kernel, rocd_type type, gpu::Target target) {
  const gpu::ProductShape shape = gpu::quantized_shape(kernel, type, target);
  return {shape.m, shape.n, shape.depth};
}

TileSize no_tile(Kernel, rocd_type, gpu::Target) { return {}; }

LaunchPlan plan_import(const Problem& problem, const Hardware&, Choice, void* workspace) {
  WeightsPlan planned(problem, workspace);
  planned.plan.main = planned.import_to(static_cast<char*>(problem.as.import_weights.out));
  return planned.finish();
}

LaunchPlan plan_decoding(const Problem& problem, const Hardware&, Choice, void* workspace) {
  const rocd_convert_weights_problem& p = problem.as.convert_weights;
  WeightsPlan planned(problem, workspace);
  planned.make_readable();
  const auto [x, y] = set_decoding(planned.arguments, p.first_row, p.rows, p.values);
  planned.plan.main = planned.step(Kernel::kDecodeTiles, x, y);
  return planned.finish();
}

LaunchPlan plan_encoding(const Problem& problem, const Hardware&, Choice, void* workspace) {
  const rocd_weight_matrix& out = weights_of(problem);
  WeightsPlan planned(problem, workspace);
  planned.arguments.out = problem.as.convert_weights.values;
  const int64_t threads = ceil_div(out.n, kQuantizedRows) * ceil_div(out.k, out.group_size);
  planned.plan.main =
      planned.step(Kernel::kEncodeGroups, ceil_div(threads, gpu::kPlainThreads), 1, out.experts);
  return planned.finish();
}

void make_x_readable(const Problem& problem, WeightsPlan& planned) {
  const rocd_matmul_quantized_problem& p = problem.as.matmul_quantized;
  gpu::WeightsArguments& arguments = planned.arguments;
  const bool is_ordered = p.weights.has_group_index != 0;
  if (p.weights.k == 0 || (p.x.stride[3] == 1 && p.weights.k == arguments.depth && !is_ordered))
    return;
  const int64_t picks = is_ordered || p.x.stride[2] != 0 ? p.picks : 1, depth = arguments.depth;
  arguments.given_x = p.x;
  arguments.copied_picks = picks;
  arguments.x = {planned.take<char>(p.m * picks * depth * type_bytes(problem.type)),
                 {0, picks * depth, picks > 1 ? depth : 0, 1}};
  planned.plan.before[3] =
      planned.step(Kernel::kGatherRows, ceil_div(depth, gpu::kPlainThreads), p.m * picks);
}

LaunchPlan plan_quantized(const Problem& problem, const Hardware& hardware, Choice choice,
                          void* workspace) {
  // A split must have enough work to pay for its trip through the workspace.
  constexpr int64_t kLeastSteps = 4, kLeastColumns = 256, kMostSplits = 32;
  const rocd_matmul_quantized_problem& p = problem.as.matmul_quantized;
  const gpu::KernelRow& row = row_of(choice.entry->kernel);
  const auto shape = gpu::quantized_shape(choice.entry->kernel, problem.type, hardware.target);
  const int64_t pairs = pairs_of(problem);
  WeightsPlan planned(problem, workspace);
  gpu::WeightsArguments& arguments = planned.arguments;
  arguments.pairs = pairs;
  arguments.picks = p.picks;
  arguments.block_height = shape.m;
  arguments.column_tiles = ceil_div(p.weights.n, shape.n);
  arguments.x = p.x;
  arguments.out = p.out;
  arguments.bias = p.bias;
  arguments.experts = p.experts;
  planned.make_readable();
  make_x_readable(problem, planned);

  Step& main = planned.plan.main = {
      choice.entry, {arguments.column_tiles, ceil_div(pairs, shape.m), 1}, shape.threads};
  const bool is_routed = p.experts.data != nullptr && shape.m > 1;
  if (is_routed) main.grid[1] = std::max(main.grid[1], std::min(pairs, p.weights.experts));
  const int64_t steps = ceil_div(arguments.depth, shape.depth);
  const int64_t most =
      row.merge == gpu::kNoKernel
          ? 1
          : std::min({kMostSplits, steps / kLeastSteps, p.weights.k / kLeastColumns});
  const int64_t splits =
      count_splits(main, hardware, shape.m < 128 ? 8 : 4, choice.splitting, most);
  arguments.splits = splits;
  arguments.split_depth = ceil_div(steps, splits) * shape.depth;
  main.grid[0] *= splits;
  if (is_routed) {
    main.grid[1] = pairs / shape.m + p.weights.experts + 1;
    arguments.blocks = planned.take<gpu::PairBlock>(main.grid[1]);
    arguments.slots = planned.take<uint32_t>(pairs);
    planned.plan.before[2] = planned.step(Kernel::kRoutePairs, p.weights.experts + 1);
  }
  if (splits > 1) {
    arguments.partial = planned.take<float>(splits * pairs * p.weights.n);
    planned.plan.merge = planned.step(row.merge, ceil_div(p.weights.n, gpu::kPlainThreads), pairs);
  }
  return planned.finish();
}

}  // namespace

constinit const Planner planners::import_weights = {weights_within_limits, no_tile, plan_import};
constinit const Planner planners::dequantize = {weights_within_limits, no_tile, plan_decoding};
constinit const Planner planners::quantize = {encoding_within_limits, no_tile, plan_encoding};

constinit const Planner planners::matmul_quantized = {.within_limits = product_within_limits,
                                                      .tile = quantized_tile,
                                                      .plan = plan_quantized,
                                                      .applies = takes_pairs,
                                                      .has_few_rows = has_few_pairs,
                                                      .tile_names = {"square", "skinny"}};

}  // namespace rocd::impl::builtin_gpu
