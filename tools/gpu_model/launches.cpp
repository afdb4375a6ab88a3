// Prints, as JSON, what the planner would launch for each case that the model estimates:
//
//     gpu_launches FAMILY LANES COMPUTE_UNITS
#include <cstdio>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "common/arithmetic.hpp"
#include "providers/builtin_gpu/plan.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

using nlohmann::json;

constexpr int64_t kHead = 128, kSide = 4096;

/// Far from the arguments, which the model keeps at 0, and from each other.
void* address(int operand) {
  return reinterpret_cast<void*>(uintptr_t{1} << 40 |
                                 uintptr_t(operand) << 34);  // NOLINT(performance-no-int-to-ptr)
}

rocd_view rows_of(int operand, int64_t rows, int64_t columns) {
  return {address(operand), {0, rows * columns, columns, 1}};
}

struct AttentionCase {
  rocd_op op;
  int64_t heads_q, heads_k;
  int64_t queries;  ///< 0: as many as keys.
};

/// The standard shape is causal. The two that give the hot loop are not, so all tiles are plain.
Problem attention(rocd_type type, AttentionCase shape, int64_t keys, bool is_standard) {
  const int64_t queries = shape.queries != 0 ? shape.queries : keys;
  Problem problem = {.op = shape.op, .type = type};
  rocd_attention_problem& p = problem.as.attention;
  p = {.batch = 1,
       .heads_q = shape.heads_q,
       .heads_k = shape.heads_k,
       .seq_q = queries,
       .seq_k = keys,
       .rows_q = queries,
       .rows_k = keys,
       .dim = kHead,
       .dim_v = kHead,
       .window_left = ROCD_WINDOW_OPEN,
       .window_right = is_standard ? 0 : ROCD_WINDOW_OPEN,
       .bottom_right = 1,
       .scale = 0.1F,
       .lse = rows_of(0, queries, 1),
       .kv_type = type,
       .v_scale = 1};
  p.q = p.out = p.dout = p.dq = rows_of(1, queries, kHead);
  p.k = p.dk = rows_of(2, keys, kHead);
  p.v = p.dv = rows_of(3, keys, kHead);
  return problem;
}

/// B is transposed, as a layer's weights are.
Problem product(rocd_op op, rocd_type type, int64_t m, int64_t k) {
  Problem problem = {.op = op, .type = type};
  const rocd_view x = rows_of(0, m, k), out = rows_of(1, m, kSide);
  if (op == ROCD_OP_GEMM) {
    problem.as.gemm = {.batch = {1, 1},
                       .m = m,
                       .n = kSide,
                       .k = k,
                       .alpha = 1,
                       .a = x,
                       .b = {address(2), {0, 0, 1, k}},
                       .out = out};
  } else if (op == ROCD_OP_MATMUL_4BIT) {
    const rocd_packed_4bit weights = {.count = kSide * k,
                                      .blocksize = 64,
                                      .format = ROCD_FORMAT_NF4,
                                      .packed = {address(2), 1},
                                      .absmax = {address(3), 1}};
    problem.as.matmul_4bit = {weights, m, kSide, k, x, out};
  } else {
    const rocd_weight_matrix weights = {.format = ROCD_WEIGHTS_AWQ,
                                        .stored_type = ROCD_TYPE_F16,
                                        .has_zeros = 1,
                                        .experts = 1,
                                        .n = kSide,
                                        .k = k,
                                        .group_size = 128,
                                        .group_rows = 1,
                                        .imported = address(2)};
    problem.as.matmul_quantized = {
        weights, m, 1, {x.data, {0, k, 0, 1}}, {out.data, {0, kSide, 0, 1}}};
  }
  return problem;
}

struct Case {
  std::string name;
  /// Of this length along the main loop.
  std::function<Problem(int64_t length, bool is_standard)> problem;
  int64_t standard_length;
  int64_t step;          ///< The shorter launch has one, and the longer two.
  double work;           ///< Of the longer one, for each unit of length.
  bool streams = false;  ///< Memory bounds it, and work counts bytes and not FLOP.
};

std::vector<Case> cases() {
  std::vector<Case> all;
  const auto add_attention = [&](const char* name, rocd_type type, AttentionCase shape) {
    constexpr int64_t kStep = 128;
    const bool streams = shape.queries == 1;
    const int64_t products = shape.op == ROCD_OP_ATTENTION_FORWARD ? 2 : 5;
    const int64_t work =
        streams ? shape.heads_k * kHead * 4 : 2 * products * shape.heads_q * 2 * kStep * kHead;
    all.push_back(
        {text("{}/{}", name, type_name(type)),
         [=](int64_t keys, bool is_standard) { return attention(type, shape, keys, is_standard); },
         streams ? 8192 : 2048, kStep, static_cast<double>(work), streams});
  };
  const auto add_product = [&](const char* name, rocd_op op, rocd_type type, int64_t m,
                               double bytes_each) {
    const bool streams = m <= 16;
    const int64_t step = m == 1 ? 2048 : streams ? 512 : 128;
    all.push_back({text("{}/{}/{}", name, m, type_name(type)),
                   [=](int64_t k, bool) { return product(op, type, m, k); }, kSide, step,
                   kSide * (streams ? bytes_each : 2.0 * static_cast<double>(m)), streams});
  };
  for (const rocd_type type : {ROCD_TYPE_BF16, ROCD_TYPE_F16}) {
    add_attention("prefill", type, {ROCD_OP_ATTENTION_FORWARD, 8, 8, 0});
    add_product("gemm", ROCD_OP_GEMM, type, kSide, 2);
  }
  add_attention("backward", ROCD_TYPE_BF16, {ROCD_OP_ATTENTION_BACKWARD, 8, 8, 0});
  add_attention("decode", ROCD_TYPE_BF16, {ROCD_OP_ATTENTION_FORWARD, 32, 8, 1});
  add_product("gemm", ROCD_OP_GEMM, ROCD_TYPE_BF16, 16, 2);
  for (const int64_t m : {1, 16, 512}) {
    add_product("nf4", ROCD_OP_MATMUL_4BIT, ROCD_TYPE_BF16, m, 0.5 + 4.0 / 64);
    add_product("awq", ROCD_OP_MATMUL_QUANTIZED, ROCD_TYPE_BF16, m, 0.5 + 3.0 / 128);
  }
  return all;
}

LaunchPlan plan_of(const Problem& problem, const Hardware& hardware, Splitting splitting) {
  const Choice choice = {*order_kernels(problem, hardware.target).begin(), splitting};
  return make_plan(problem, hardware, choice, address(4));
}

template <class Arguments>
Arguments arguments_of(const LaunchPlan& plan) {
  Arguments arguments;
  std::memcpy(&arguments, plan.arguments, sizeof arguments);
  return arguments;
}

int64_t workgroups_of(const LaunchPlan& plan) {
  return plan.main.grid[0] * plan.main.grid[1] * plan.main.grid[2];
}

/// Backward has a kind of workgroup for each gradient. The model runs the first of each.
json parts_of(std::array<LaunchPlan, 2> plans, bool is_backward) {
  json parts = json::array();
  const int count = is_backward ? 3 : 1;
  for (int part = 0; part < count; ++part) {
    json& entry = parts.emplace_back();
    entry["workgroups"] = workgroups_of(plans[1]) / count;
    for (const int which : {0, 1}) {
      LaunchPlan& plan = plans[which];
      if (is_backward) {
        auto arguments = arguments_of<gpu::BackwardArguments>(plan);
        arguments.origin.x = arguments.gradients[part].first_workgroup << arguments.head_shift;
        plan.set_arguments(arguments);
      }
      const auto* bytes = reinterpret_cast<const uint8_t*>(plan.arguments);
      entry[which == 0 ? "short" : "long"] = std::vector(bytes, bytes + plan.argument_bytes);
    }
  }
  return parts;
}

/// Each workgroup's work, in the order of their launch. Only forward's differ.
std::vector<int64_t> work_by_workgroup(const Problem& problem, const Hardware& hardware) {
  const LaunchPlan plan = plan_of(problem, hardware, Splitting::kPlanned);
  std::vector<int64_t> work(workgroups_of(plan), 1);
  if (problem.op != ROCD_OP_ATTENTION_FORWARD) return work;
  const auto arguments = arguments_of<gpu::AttentionArguments>(plan);
  const auto shape = gpu::attention_shape(plan.main.entry->kernel, problem.type, hardware.target);
  const rocd_attention_problem& p = problem.as.attention;
  for (int64_t i = 0; i < std::ssize(work); ++i) {
    const auto launched = static_cast<uint32_t>(i);
    const gpu::Place place =
        gpu::interleave_heads({launched % arguments.grid_x, launched / arguments.grid_x},
                              arguments.grid_x, arguments.head_shift);
    const gpu::KeySplit split = key_split(arguments, place.x);
    const int64_t tile = arguments.row_tiles - 1 - split.tile;
    const int64_t queries = std::min(p.seq_q, ceil_div((tile + 1) * shape.rows(), arguments.group));
    const int64_t tiles = ceil_div(queries + p.seq_k - p.seq_q, shape.keys);
    const int64_t each = ceil_div(tiles, splits_of(arguments, split.tile));
    work[i] = std::clamp<int64_t>(tiles - split.index * each, 0, each);
  }
  return work;
}

json describe(const Case& each, const Hardware& hardware) {
  const Problem standard = each.problem(each.standard_length, true);
  const std::array plans = {
      plan_of(each.problem(each.step, false), hardware, Splitting::kNone),
      plan_of(each.problem(2 * each.step, false), hardware, Splitting::kNone)};
  return {{"name", each.name},
          {"kernel", plans[1].main.entry->name},
          {"threads", plans[1].main.threads},
          {"work", each.work * static_cast<double>(each.step)},
          {"streams", each.streams},
          {"parts", parts_of(plans, standard.op == ROCD_OP_ATTENTION_BACKWARD)},
          {"grid", work_by_workgroup(standard, hardware)}};
}

}  // namespace
}  // namespace rocd::impl::builtin_gpu

int main(int argc, char** argv) try {
  using namespace rocd::impl;
  using gpu::Family;
  if (argc != 4) throw std::invalid_argument("usage: gpu_launches FAMILY LANES COMPUTE_UNITS");
  const std::map<std::string, Family> families = {
      {"Vector", Family::kVector}, {"Cdna1", Family::kCdna1}, {"Cdna2", Family::kCdna2},
      {"Cdna4", Family::kCdna4},   {"Rdna3", Family::kRdna3}, {"Rdna4", Family::kRdna4}};
  const builtin_gpu::Hardware hardware = {{families.at(argv[1]), std::stoi(argv[2])},
                                          std::stoi(argv[3])};
  nlohmann::json all;
  for (const auto& each : builtin_gpu::cases())
    all.push_back(builtin_gpu::describe(each, hardware));
  std::puts(all.dump().c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
