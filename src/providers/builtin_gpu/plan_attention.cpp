// Plans attention, forward and backward.
#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>

#include "common/dropout.hpp"
#include "common/latent.hpp"
#include "providers/builtin_gpu/planning.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

using gpu::Kernel;

// A split must have enough work to pay for its trip through the workspace.
constexpr int64_t kLeastSplitKeys = 128;
constexpr int64_t kLeastSplitQueries = 256;
constexpr int64_t kMostLatentRows = 128;
constexpr int64_t kLeastMapRows = 32;

int64_t head_size(const rocd_attention_problem& problem) {
  return std::max(problem.dim, problem.dim_v);
}

bool needs_general(const Problem& problem) {
  constexpr uint32_t kGeneral = ROCD_FEATURE_BOOL_MASK | ROCD_FEATURE_BIAS | ROCD_FEATURE_ALIBI |
                                ROCD_FEATURE_SOFTCAP_BACKWARD;
  return (problem.features & kGeneral) != 0 || problem.as.attention.kv_type != problem.type;
}

/// Heads that are too wide for the other kernels to take at once, in rows of whole packs.
bool fits_latent(const Problem& problem) {
  const rocd_attention_problem& p = problem.as.attention;
  return type_bytes(problem.type) == 2 && p.dim * 2 > gpu::kWidestHeadBytes &&
         p.dim_v <= gpu::kLatentValues && p.dim % 8 == 0 && p.dim_v % 8 == 0 &&
         p.q.stride[3] == 1 && p.k.stride[3] == 1 && p.v.stride[3] == 1 && p.dropout == 0;
}

/// A kernel pads a narrower head, and the widest that a type has for many rows takes any.
bool takes_problem(Kernel kernel, const Problem& problem) {
  if (kernel == Kernel::kLatent) return fits_latent(problem);
  const gpu::KernelRow& row = row_of(kernel);
  if (row.is_general != needs_general(problem)) return false;
  const bool fits = head_size(problem.as.attention) <= row.head;
  if (row.rows == gpu::Rows::kFew) return fits && problem.as.attention.dropout == 0;
  return fits || row.head * type_bytes(problem.type) == gpu::kWidestHeadBytes;
}

bool has_few_queries(const Problem& problem, gpu::Target target) {
  const rocd_attention_problem& p = problem.as.attention;
  const int64_t rows = p.seq_q * (p.heads_q / p.heads_k);
  // The kernel for many rows reads such a head's keys and queries again for each slice of V.
  if (fits_latent(problem)) return has_latent_layout(p) || rows <= kMostLatentRows;
  return rows < int64_t{3} * gpu::attention_shape(Kernel::kDecode128, problem.type, target).rows();
}

bool has_grouped_heads(const Problem& problem) {
  return problem.as.attention.heads_q > problem.as.attention.heads_k;
}

bool attention_within_limits(const Problem& problem, Why why) {
  const auto fits = [why](const char* what, int64_t count) {
    return below_limit(what, static_cast<double>(count), why);
  };
  const rocd_attention_problem& p = problem.as.attention;
  return fits("sequences", p.batch) && fits("heads", p.heads_q) &&
         fits("queries", std::max(p.seq_q, p.rows_q)) &&
         fits("queries times heads per KV head", p.seq_q * (p.heads_q / p.heads_k)) &&
         fits("keys", std::max(p.seq_k, p.rows_k));
}

TileSize forward_tile(Kernel kernel, rocd_type type, gpu::Target target) {
  const gpu::AttentionShape shape = gpu::attention_shape(kernel, type, target);
  return {shape.rows(), shape.keys, shape.head, shape.general};
}

TileSize backward_tile(Kernel kernel, rocd_type type, gpu::Target target) {
  const gpu::BackwardShape shape = gpu::backward_shape(kernel, type, target);
  return {shape.rows(), shape.swept, shape.head, shape.general};
}

int32_t bounded_window(int64_t window) {
  return static_cast<int32_t>(window < 0 ? gpu::kLengthLimit
                                         : std::min<int64_t>(window, gpu::kLengthLimit));
}

gpu::Dropout describe_dropout(const rocd_attention_problem& problem) {
  return {dropout::threshold(problem.dropout), 1.0f / (1.0f - problem.dropout)};
}

float inverse_softcap(const rocd_attention_problem& problem) {
  return 1.0f / std::max(problem.softcap, FLT_MIN);
}

/// Hands out a workspace, which may be null, as dense tensors.
class WorkspaceLayout {
 public:
  explicit WorkspaceLayout(void* start) : start_(static_cast<char*>(start)) {}

  [[nodiscard]] uint64_t bytes() const { return bytes_; }

  rocd_view take(const std::array<int64_t, 4>& shape, int64_t bytes_each) {
    rocd_view view = {start_ ? start_ + bytes_ : nullptr};
    int64_t count = 1;
    for (int axis = 3; axis >= 0; --axis) {
      view.stride[axis] = shape[axis] == 1 ? 0 : count;
      count *= shape[axis];
    }
    bytes_ += round_up(count * bytes_each, ROCD_WORKSPACE_ALIGNMENT);
    return view;
  }

 private:
  char* start_;
  uint64_t bytes_ = 0;
};

/// Makes `step` the pass that fills the map, if the problem needs one. `tile_queries` is how many
/// the main kernel looks at together.
gpu::MaskMap plan_map(const Problem& whole, Kernel pass, int64_t tile_queries,
                      WorkspaceLayout& memory, Step& step) {
  const rocd_attention_problem& p = whole.as.attention;
  if (p.mask.data == nullptr && p.bias.data == nullptr) return {};
  const auto extent = [&](int axis, int64_t size) {
    return p.mask.stride[axis] != 0 || p.bias.stride[axis] != 0 ? size : 1;
  };
  const bool packed_queries = p.cu_seqlens_q.data != nullptr;
  const int64_t batch = packed_queries || p.cu_seqlens_k.data ? p.batch : extent(0, p.batch);
  const int64_t kv_heads = extent(1, p.heads_k);
  const int64_t rows = extent(2, p.seq_q), keys = extent(3, p.seq_k);
  const int row_shift = 63 - std::countl_zero<uint64_t>(std::max(tile_queries, kLeastMapRows));
  const int64_t block_rows = int64_t{1} << row_shift;
  const int64_t blocks = ceil_div(rows, block_rows), width = ceil_div(keys, gpu::kWordKeys);
  step = {find_entry_point(pass, whole.type),
          {ceil_div(keys, gpu::kPlainThreads), blocks, batch * kv_heads},
          gpu::kPlainThreads};
  // No block holds rows of two sequences, so each may leave one part empty.
  const int64_t packed_blocks = (rows > 1 ? p.rows_q / block_rows : 0) + batch;
  rocd_view words =
      memory.take(packed_queries ? std::array<int64_t, 4>{1, kv_heads, packed_blocks, width}
                                 : std::array{batch, kv_heads, blocks, width},
                  sizeof(gpu::KeyBits));
  if (packed_queries) words.stride[0] = words.stride[2];
  return {.words = words,
          .kv_heads = static_cast<uint32_t>(kv_heads),
          .heads = static_cast<uint32_t>(extent(1, p.heads_q / p.heads_k)),
          .rows = static_cast<int32_t>(rows),
          .keys = static_cast<int32_t>(keys),
          .row_shift = static_cast<uint32_t>(row_shift)};
}

/// Lays out the workspace of a backward call.
class BackwardWorkspace : public WorkspaceLayout {
 public:
  BackwardWorkspace(const rocd_attention_problem& problem, rocd_type type, void* start)
      : WorkspaceLayout(start), problem_(problem), element_bytes_(type_bytes(type)) {}

  /// Packed sequences share one.
  [[nodiscard]] int64_t batch() const { return problem_.cu_seqlens_q.data ? 1 : problem_.batch; }
  /// Of either side, that setup must visit.
  [[nodiscard]] int64_t rows(gpu::Side side) const { return visited_rows_[side]; }

  rocd_view statistics() { return take_for_setup(gpu::kQueries, 1, sizeof(gpu::QueryStatistics)); }

  LargeRows large_rows(rocd_type type) {
    return {
        static_cast<LargeRow*>(take_for_setup(gpu::kQueries, 1, sizeof(LargeRow)).data),
        static_cast<int32_t*>(take({problem_.batch, problem_.heads_k, 1, 1}, sizeof(int32_t)).data),
        largest_usable_lse(type)};
  }

  /// The caller's own tensor if its rows are whole packs, or else room for a copy.
  gpu::BackwardOperand operand(gpu::Side side, const rocd_view& view, int64_t columns) {
    constexpr int64_t kPackBytes = 16;
    const int64_t width = round_up(columns * element_bytes_, kPackBytes);
    rocd_view bytes = view;
    for (int64_t& stride : bytes.stride) stride *= element_bytes_;
    const bool in_packs = view.stride[3] == 1 && width == columns * element_bytes_ &&
                          bytes.stride[2] < gpu::kRowBytesLimit;
    return {.bytes = in_packs ? bytes : take_for_setup(side, width, 1),
            .source = in_packs ? rocd_view{} : view,
            .width = static_cast<uint32_t>(width)};
  }

  rocd_view partial_sums(int64_t parts, int64_t columns) {
    return take({problem_.batch, problem_.heads_k * parts, problem_.seq_k, columns}, sizeof(float));
  }

 private:
  rocd_view take_for_setup(gpu::Side side, int64_t columns, int64_t bytes_each) {
    const int64_t heads = side == gpu::kQueries ? problem_.heads_q : problem_.heads_k;
    const int64_t rows = side == gpu::kQueries ? problem_.rows_q : problem_.rows_k;
    visited_rows_[side] = heads > 0 ? rows : 0;
    return take({batch(), heads, rows, columns}, bytes_each);
  }

  const rocd_attention_problem& problem_;
  int64_t element_bytes_;
  int64_t visited_rows_[2] = {};
};

/// How many query heads one workgroup of dk or dv sweeps over. `main` has those workgroups alone.
int64_t heads_per_part(const rocd_attention_problem& problem, const Step& main,
                       const Hardware& hardware, Splitting splitting) {
  const int64_t group = problem.heads_q / problem.heads_k;
  if (group < 2 || main.grid[0] == 0 || problem.batch == 0) return group;
  // Under a causal mask they differ in length, so there must be more than fit at once.
  const int64_t most = std::min(group, group * problem.seq_q / kLeastSplitQueries);
  return ceil_div(group, count_splits(main, hardware, 16, splitting, most));
}

/// Starts the longest workgroups of up to eight heads first, and gives each die heads of its own.
/// On one die a large grid keeps to a head at a time, whose keys then stay in the cache.
template <class Arguments>
void interleave_heads(Arguments& arguments, const Step& main, const Hardware& hardware) {
  const bool is_small = main.grid[0] * main.grid[1] <= int64_t{4} * hardware.compute_units;
  const int shift = is_small || die_shift(hardware) > 0
                        ? std::min(3, std::countr_zero<uint64_t>(main.grid[1]))
                        : 0;
  arguments.grid_x = static_cast<uint32_t>(main.grid[0]);
  arguments.head_shift = main.grid[0] << shift <= UINT32_MAX ? shift : 0;
}

/// Under a causal mask, splits each tile of rows by the keys that it sees, into at most `room`
/// workgroups in all. Returns how many.
int64_t split_by_visible_keys(gpu::AttentionArguments& arguments, const gpu::AttentionShape& shape,
                              int64_t keys_seen, int64_t room) {
  const rocd_attention_problem& p = arguments.problem;
  const int64_t reach = (p.bottom_right != 0 ? p.seq_k - p.seq_q : 0) + arguments.window_right;
  const int64_t widest =
      std::min(keys_seen, int64_t{arguments.window_left} + arguments.window_right +
                              ceil_div(shape.rows(), arguments.group));
  const auto tiles_seen = [&](int64_t from_last) {
    const int64_t queries =
        ceil_div((arguments.row_tiles - from_last) * shape.rows(), arguments.group);
    return ceil_div(std::clamp<int64_t>(std::min(queries, p.seq_q) + reach, 1, widest), shape.keys);
  };
  const auto workgroups = [&](int64_t tiles_each) {
    int64_t count = 0;
    for (int64_t tile = 0; tile < arguments.row_tiles; ++tile)
      count += ceil_div(tiles_seen(tile), tiles_each);
    return count;
  };
  int64_t each = ceil_div(tiles_seen(0), arguments.splits);
  for (int64_t enough = tiles_seen(0); each < enough;) {
    const int64_t middle = (each + enough) / 2;
    if (workgroups(middle) <= room) {
      enough = middle;
    } else {
      each = middle + 1;
    }
  }
  for (int64_t tile = 0; tile < arguments.row_tiles; ++tile) {
    for (int64_t split = 0; split * each < tiles_seen(tile); ++split)
      ++arguments.tiles_with_split[split];
  }
  return workgroups(each);
}

LaunchPlan plan_forward(const Problem& whole, const Hardware& hardware, Choice choice,
                        void* workspace) {
  const rocd_attention_problem& problem = whole.as.attention;
  const rocd_type type = whole.type;
  const gpu::AttentionShape shape =
      gpu::attention_shape(choice.entry->kernel, type, hardware.target);
  // Each head has a dropout mask of its own, and rows that share one share the keys' hashes.
  const int64_t groups = problem.dropout == 0 ? problem.heads_k : problem.heads_q;
  const int64_t group = problem.heads_q / groups;
  const int64_t row_tiles = ceil_div(std::max<int64_t>(1, problem.seq_q) * group, shape.rows());
  const int64_t slices = ceil_div(problem.dim_v, shape.head);
  gpu::AttentionArguments arguments = {
      .group = static_cast<int32_t>(group),
      .groups_per_kv_head = static_cast<uint32_t>(groups / problem.heads_k),
      .row_tiles = static_cast<uint32_t>(row_tiles),
      .slices = static_cast<uint32_t>(slices),
      .tile_rows = static_cast<uint32_t>(shape.rows()),
      .window_left = bounded_window(problem.window_left),
      .window_right = bounded_window(problem.window_right),
      .type = type,
      .inverse_softcap = inverse_softcap(problem),
      .is_latent = is_latent(problem),
      .dropout = describe_dropout(problem),
      .problem = problem};
  LaunchPlan plan;
  WorkspaceLayout memory(workspace);
  arguments.map =
      plan_map(whole, Kernel::kAttentionMap, shape.rows() / group, memory, plan.before[0]);
  plan.main = {choice.entry,
               {row_tiles * slices, groups, problem.batch},
               shape.waves * hardware.target.wave};

  const int64_t keys_seen =
      std::min(problem.seq_k, problem.seq_q + arguments.window_left + arguments.window_right);
  const int64_t room = room_along_x(plan.main, hardware, 4, choice.splitting) / slices;
  const int64_t even = room / row_tiles;
  // The last tile of a causal square has twice the mean's keys.
  const bool is_uneven = row_tiles > 1 && even > 1 && 2 * even <= gpu::kMostUnevenSplits &&
                         problem.window_right != ROCD_WINDOW_OPEN &&
                         problem.cu_seqlens_q.data == nullptr && problem.seqlens_k.data == nullptr;
  const int64_t splits =
      std::max<int64_t>(1, std::min({is_uneven ? 2 * even : even, int64_t{gpu::kCombineThreads},
                                     keys_seen / kLeastSplitKeys}));
  arguments.splits = splits;
  if (splits > 1) {
    plan.main.grid[0] =
        slices *
        (is_uneven ? split_by_visible_keys(arguments, shape, keys_seen, room) : row_tiles * splits);
    plan.merge = {find_entry_point(Kernel::kAttentionCombine, type),
                  {problem.seq_q, problem.heads_q, problem.batch},
                  gpu::kCombineThreads};
    const int64_t partials = problem.batch * problem.heads_q * problem.seq_q * splits;
    arguments.partial_states = static_cast<gpu::SoftmaxState*>(
        memory.take({1, 1, 1, partials}, sizeof(gpu::SoftmaxState)).data);
    arguments.partial_out =
        static_cast<float*>(memory.take({1, 1, partials, problem.dim_v}, sizeof(float)).data);
  }
  plan.workspace_bytes = memory.bytes();
  interleave_heads(arguments, plan.main, hardware);
  plan.set_arguments(arguments);
  return plan;
}

LaunchPlan plan_backward(const Problem& whole, const Hardware& hardware, Choice choice,
                         void* workspace) {
  const rocd_attention_problem& problem = whole.as.attention;
  const rocd_type type = whole.type;
  BackwardWorkspace memory(problem, type, workspace);
  const int64_t group = problem.heads_q / problem.heads_k;
  gpu::BackwardArguments arguments = {
      .group = static_cast<uint32_t>(group),
      .window_left = bounded_window(problem.window_left),
      .window_right = bounded_window(problem.window_right),
      .type = type,
      .dropout = describe_dropout(problem),
      .inverse_softcap = inverse_softcap(problem),
      .statistics = memory.statistics(),
      .large = memory.large_rows(type),
      .operands = {{memory.operand(gpu::kQueries, problem.q, problem.dim),
                    memory.operand(gpu::kQueries, problem.dout, problem.dim_v)},
                   {memory.operand(gpu::kKeys, problem.k, problem.dim),
                    memory.operand(gpu::kKeys, problem.v, problem.dim_v)}},
      .problem = problem};

  const gpu::BackwardShape shape = gpu::backward_shape(choice.entry->kernel, type, hardware.target);
  const int64_t key_workgroups =
      ceil_div(problem.seq_k, shape.rows()) *
      (ceil_div(problem.dim, shape.head) + ceil_div(problem.dim_v, shape.head));
  LaunchPlan plan;
  arguments.map = plan_map(whole, Kernel::kBackwardMap, shape.swept, memory, plan.before[1]);
  plan.main = {choice.entry,
               {key_workgroups, problem.heads_k, problem.batch},
               shape.waves * hardware.target.wave};
  const int64_t heads = heads_per_part(problem, plan.main, hardware, choice.splitting);
  const int64_t key_parts = heads < group ? ceil_div(group, heads) : 1;

  int64_t workgroups = 0;
  const auto add = [&](gpu::Gradient gradient, const rocd_view& view, int64_t columns,
                       float factor) {
    const bool of_keys = gradient != gpu::kDq;
    const int64_t tiles = ceil_div(of_keys ? problem.seq_k : problem.seq_q, shape.rows());
    const int64_t slices = ceil_div(columns, shape.head);
    const int64_t parts = of_keys ? key_parts : group;
    arguments.gradients[gradient] = {
        .view = view,
        .partial = of_keys && parts > 1 ? memory.partial_sums(parts, columns) : rocd_view{},
        .columns = static_cast<int32_t>(columns),
        .factor = factor * arguments.dropout.keep_scale,
        .first_workgroup = static_cast<uint32_t>(workgroups),
        .tiles = static_cast<uint32_t>(tiles),
        .slices = static_cast<uint32_t>(slices),
        .parts = static_cast<uint32_t>(parts),
        .heads = static_cast<uint32_t>(of_keys ? heads : 1)};
    workgroups += tiles * slices * parts;
  };
  add(gpu::kDk, problem.dk, problem.dim, problem.scale);
  add(gpu::kDv, problem.dv, problem.dim_v, 1.0f);
  add(gpu::kDq, problem.dq, problem.dim, problem.scale);
  plan.main.grid[0] = workgroups;
  plan.workspace_bytes = memory.bytes();
  interleave_heads(arguments, plan.main, hardware);
  plan.set_arguments(arguments);

  if (key_parts > 1) {
    const int64_t elements = problem.seq_k * head_size(problem);
    plan.merge = {find_entry_point(Kernel::kBackwardCombine, type),
                  {ceil_div(elements, gpu::kPlainThreads), problem.heads_k, problem.batch},
                  gpu::kPlainThreads};
  }
  const int64_t key_rows = memory.rows(gpu::kKeys);
  if (const int64_t rows = std::max(memory.rows(gpu::kQueries), key_rows); rows > 0) {
    plan.before[0] = {find_entry_point(Kernel::kBackwardSetup, type),
                      {ceil_div(rows, gpu::kSetupRows),
                       problem.heads_q + (key_rows > 0 ? problem.heads_k : 0), memory.batch()},
                      gpu::kPlainThreads};
  }
  if (memory.rows(gpu::kQueries) > 0 && problem.seq_q > 0 && problem.seq_k > 0) {
    const auto by_row = [&](Kernel kernel, int64_t rows, int64_t side_heads) {
      return Step{find_entry_point(kernel, type),
                  {ceil_div(rows, gpu::kPlainThreads), side_heads, problem.batch},
                  gpu::kPlainThreads};
    };
    plan.after[0] = by_row(Kernel::kLargeQueries, problem.seq_q, problem.heads_q);
    plan.after[1] = by_row(Kernel::kLargeKeys, problem.seq_k, problem.heads_k);
  }
  if (problem.dsinks.data != nullptr) {
    plan.after[2] = {find_entry_point(Kernel::kBackwardSinks, type),
                     {problem.heads_q, 1, 1},
                     gpu::kPlainThreads};
  }
  return plan;
}

}  // namespace

constinit const Planner planners::attention_forward = {.within_limits = attention_within_limits,
                                                       .tile = forward_tile,
                                                       .plan = plan_forward,
                                                       .applies = takes_problem,
                                                       .has_few_rows = has_few_queries,
                                                       .tile_names = {"prefill", "decode"}};

constinit const Planner planners::attention_backward = {.within_limits = attention_within_limits,
                                                        .tile = backward_tile,
                                                        .plan = plan_backward,
                                                        .applies = takes_problem,
                                                        .can_split = has_grouped_heads};

}  // namespace rocd::impl::builtin_gpu
