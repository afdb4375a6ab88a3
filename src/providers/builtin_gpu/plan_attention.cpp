// Plans attention, forward and backward.
#include <algorithm>
#include <array>
#include <cfloat>

#include "common/dropout.hpp"
#include "providers/builtin_gpu/planning.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

using gpu::Kernel;

// A split must have enough work to pay for its trip through the workspace.
constexpr int64_t kLeastSplitKeys = 128;
constexpr int64_t kLeastSplitQueries = 256;

int64_t head_size(const rocd_attention_problem& problem) {
  return std::max(problem.dim, problem.dim_v);
}

/// `kernels` are for heads of 64, 128 and 256. Each pads a narrower head, and the widest that a
/// type has takes any.
void add_by_head(KernelOrder& order, const std::array<Kernel, 3>& kernels, int64_t head,
                 rocd_type type) {
  if (head <= 64) order.add(kernels[0], type);
  if (head <= 128 || find_entry_point(kernels[2], type) == nullptr) order.add(kernels[1], type);
  order.add(kernels[2], type);
}

int32_t bounded_window(int64_t window) {
  return static_cast<int32_t>(window < 0 ? gpu::kLengthLimit
                                         : std::min<int64_t>(window, gpu::kLengthLimit));
}

gpu::Dropout describe_dropout(const rocd_attention_problem& problem) {
  return {dropout::threshold(problem.dropout), 1.0f / (1.0f - problem.dropout)};
}

/// Lays out the workspace of a backward call.
class BackwardWorkspace {
 public:
  BackwardWorkspace(const rocd_attention_problem& problem, rocd_type type, void* start)
      : problem_(problem), element_bytes_(type_bytes(type)), start_(static_cast<char*>(start)) {}

  /// Packed sequences share one.
  [[nodiscard]] int64_t batch() const { return problem_.cu_seqlens_q.data ? 1 : problem_.batch; }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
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
    const int64_t width = divide_up(columns * element_bytes_, kPackBytes) * kPackBytes;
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

  rocd_view take(const std::array<int64_t, 4>& shape, int64_t bytes_each) {
    rocd_view view = {start_ ? start_ + bytes_ : nullptr};
    int64_t count = 1;
    for (int axis = 3; axis >= 0; --axis) {
      view.stride[axis] = shape[axis] == 1 ? 0 : count;
      count *= shape[axis];
    }
    bytes_ += divide_up(count * bytes_each, ROCD_WORKSPACE_ALIGNMENT) * ROCD_WORKSPACE_ALIGNMENT;
    return view;
  }

  const rocd_attention_problem& problem_;
  int64_t element_bytes_;
  char* start_;
  uint64_t bytes_ = 0;
  int64_t visited_rows_[2] = {};
};

/// How many query heads one workgroup of dk or dv sweeps over. `main` has those workgroups alone.
int64_t heads_per_part(const rocd_attention_problem& problem, const Step& main,
                       const Hardware& hardware, Splitting splitting) {
  const int64_t group = problem.heads_q / problem.heads_k;
  if (group < 2 || main.grid[0] == 0) return group;
  // Under a causal mask they differ in length, so there must be more than fit at once.
  const int64_t most = std::min(group, group * problem.seq_q / kLeastSplitQueries);
  return divide_up(group, count_splits(main, hardware, 16, splitting, most));
}

}  // namespace

bool can_decode(const rocd_attention_problem& problem, rocd_type type) {
  return head_size(problem) <= 128 && problem.dropout == 0 &&
         find_entry_point(Kernel::kDecode128, type) != nullptr;
}

KernelOrder order_attention(const rocd_attention_problem& problem, rocd_type type,
                            gpu::Target target, std::optional<bool> few_rows) {
  const int64_t head = head_size(problem);
  KernelOrder order;
  const auto add_decode = [&] {
    if (!can_decode(problem, type)) return;
    if (head <= 64) order.add(Kernel::kDecode64, type);
    order.add(Kernel::kDecode128, type);
  };
  const int64_t rows = problem.seq_q * (problem.heads_q / problem.heads_k);
  const bool decodes =
      few_rows.value_or(rows < 3 * gpu::attention_shape(Kernel::kDecode128, type, target).rows());
  if (decodes) add_decode();
  add_by_head(order, {Kernel::kAttention64, Kernel::kAttention128, Kernel::kAttention256}, head,
              type);
  if (!decodes) add_decode();
  return order;
}

KernelOrder order_attention_backward(const rocd_attention_problem& problem, rocd_type type) {
  KernelOrder order;
  add_by_head(order, {Kernel::kBackward64, Kernel::kBackward128, Kernel::kBackward256},
              head_size(problem), type);
  return order;
}

Plan plan_attention(const rocd_attention_problem& problem, rocd_type type, const Hardware& hardware,
                    Choice choice, void* workspace) {
  const gpu::AttentionShape shape =
      gpu::attention_shape(choice.entry->kernel, type, hardware.target);
  // Each head has a dropout mask of its own, and rows that share one share the keys' hashes.
  const int64_t groups = problem.dropout == 0 ? problem.heads_k : problem.heads_q;
  const int64_t group = problem.heads_q / groups;
  const int64_t row_tiles = divide_up(std::max<int64_t>(1, problem.seq_q) * group, shape.rows());
  const int64_t slices = divide_up(problem.dim_v, shape.head);
  gpu::AttentionArguments arguments = {
      .group = static_cast<int32_t>(group),
      .groups_per_kv_head = static_cast<uint32_t>(groups / problem.heads_k),
      .row_tiles = static_cast<uint32_t>(row_tiles),
      .slices = static_cast<uint32_t>(slices),
      .window_left = bounded_window(problem.window_left),
      .window_right = bounded_window(problem.window_right),
      .type = type,
      .inverse_softcap = 1.0f / std::max(problem.softcap, FLT_MIN),
      .dropout = describe_dropout(problem),
      .problem = problem};
  Plan plan;
  plan.main = {choice.entry,
               {row_tiles * slices, groups, problem.batch},
               shape.waves * hardware.target.wave};

  const int64_t keys_seen =
      std::min(problem.seq_k, problem.seq_q + arguments.window_left + arguments.window_right);
  const int64_t splits =
      count_splits(plan.main, hardware, 4, choice.splitting,
                   std::min<int64_t>(gpu::kCombineThreads, keys_seen / kLeastSplitKeys));
  arguments.splits = splits;
  if (splits > 1) {
    plan.main.grid[0] *= splits;
    plan.merge = {find_entry_point(Kernel::kAttentionCombine, type),
                  {problem.seq_q, problem.heads_q, problem.batch},
                  gpu::kCombineThreads};
    const int64_t partials = problem.batch * problem.heads_q * problem.seq_q * splits;
    plan.workspace_bytes = partials * (sizeof(gpu::SoftmaxState) + problem.dim_v * sizeof(float));
    if (workspace) {
      arguments.partial_states = static_cast<gpu::SoftmaxState*>(workspace);
      arguments.partial_out = reinterpret_cast<float*>(arguments.partial_states + partials);
    }
  }
  plan.arguments = arguments;
  return plan;
}

Plan plan_attention_backward(const rocd_attention_problem& problem, rocd_type type,
                             const Hardware& hardware, Choice choice, void* workspace) {
  BackwardWorkspace memory(problem, type, workspace);
  const int64_t group = problem.heads_q / problem.heads_k;
  gpu::BackwardArguments arguments = {
      .group = static_cast<uint32_t>(group),
      .window_left = bounded_window(problem.window_left),
      .window_right = bounded_window(problem.window_right),
      .type = type,
      .dropout = describe_dropout(problem),
      .statistics = memory.statistics(),
      .large = memory.large_rows(type),
      .operands = {{memory.operand(gpu::kQueries, problem.q, problem.dim),
                    memory.operand(gpu::kQueries, problem.dout, problem.dim_v)},
                   {memory.operand(gpu::kKeys, problem.k, problem.dim),
                    memory.operand(gpu::kKeys, problem.v, problem.dim_v)}},
      .problem = problem};

  const gpu::BackwardShape shape = gpu::backward_shape(choice.entry->kernel, type, hardware.target);
  const int64_t key_workgroups =
      divide_up(problem.seq_k, shape.rows()) *
      (divide_up(problem.dim, shape.head) + divide_up(problem.dim_v, shape.head));
  Plan plan = {.main = {choice.entry,
                        {key_workgroups, problem.heads_k, problem.batch},
                        shape.waves * hardware.target.wave}};
  const int64_t heads = heads_per_part(problem, plan.main, hardware, choice.splitting);
  const int64_t key_parts = heads < group ? divide_up(group, heads) : 1;

  int64_t workgroups = 0;
  const auto add = [&](gpu::Gradient gradient, const rocd_view& view, int64_t columns,
                       float factor) {
    const bool of_keys = gradient != gpu::kDq;
    const int64_t tiles = divide_up(of_keys ? problem.seq_k : problem.seq_q, shape.rows());
    const int64_t slices = divide_up(columns, shape.head);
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
  plan.arguments = arguments;

  if (key_parts > 1) {
    const int64_t elements = problem.seq_k * head_size(problem);
    plan.merge = {find_entry_point(Kernel::kBackwardCombine, type),
                  {divide_up(elements, gpu::kPlainThreads), problem.heads_k, problem.batch},
                  gpu::kPlainThreads};
  }
  const int64_t key_rows = memory.rows(gpu::kKeys);
  if (const int64_t rows = std::max(memory.rows(gpu::kQueries), key_rows); rows > 0) {
    plan.setup = {find_entry_point(Kernel::kBackwardSetup, type),
                  {divide_up(rows, gpu::kSetupRows),
                   problem.heads_q + (key_rows > 0 ? problem.heads_k : 0), memory.batch()},
                  gpu::kPlainThreads};
  }
  if (memory.rows(gpu::kQueries) > 0 && problem.seq_q > 0 && problem.seq_k > 0) {
    const auto by_row = [&](Kernel kernel, int64_t rows, int64_t side_heads) {
      return Step{find_entry_point(kernel, type),
                  {divide_up(rows, gpu::kPlainThreads), side_heads, problem.batch},
                  gpu::kPlainThreads};
    };
    plan.after[0] = by_row(Kernel::kLargeQueries, problem.seq_q, problem.heads_q);
    plan.after[1] = by_row(Kernel::kLargeKeys, problem.seq_k, problem.heads_k);
  }
  return plan;
}

}  // namespace rocd::impl::builtin_gpu
