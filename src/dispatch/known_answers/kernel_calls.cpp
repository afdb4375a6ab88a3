#include "dispatch/known_answers/kernel_calls.hpp"

#include "dispatch/known_answers/attention.hpp"
#include "dispatch/known_answers/products.hpp"

// The first call of each list has a whole tile and a tail along every axis, which uses every wave
// and register. The others are for the remaining branches, and can be smaller.

namespace rocd::impl {
namespace {

/// More than any wave has.
constexpr int64_t kWaveRows = 35;
constexpr float kDropout = 0.25F;

std::vector<known::AttentionShape> forward_shapes(const TestedKernel& kernel) {
  const int64_t keys = kernel.columns, head = kernel.depth;
  if (kernel.merge != nullptr) {
    constexpr int64_t kKeysToSplit = 2 * 128 + 9;
    return {{.sequences = {{kWaveRows / 2, kKeysToSplit}},
             .heads_k = 1,
             .dim = head,
             .lse = true,
             .sinks = true}};
  }
  return {{.sequences = {{kernel.rows / 2 + 3, 2 * keys + 7}}, .heads_k = 1, .dim = head},
          {.sequences = {{kWaveRows, keys + 9}, {1, 5}},
           .heads_q = 1,
           .heads_k = 1,
           .dim = head - 8,
           .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
           .window_left = keys,
           .bias = true,
           .lse = true},
          {.sequences = {{kWaveRows / 2, keys + 9}, {1, 5}},
           .heads_k = 1,
           .dim = head,
           .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
           .sinks = true,
           .page_size = 12,
           .softcap = 2},
          // Rows that end inside a load.
          {.sequences = {{kWaveRows, keys + 9}},
           .heads_q = 1,
           .heads_k = 1,
           .dim = 13,
           .dim_v = head - 3,
           .causal = ROCD_CAUSAL_TOP_LEFT},
          {.sequences = {{kWaveRows, keys + 9}},
           .heads_q = 1,
           .heads_k = 1,
           .dim = head,
           .dropout = kDropout},
          {.sequences = {{kWaveRows / 2, keys + 9}}, .heads_q = 1, .heads_k = 1, .dim = head + 8}};
}

std::vector<known::AttentionShape> backward_shapes(const TestedKernel& kernel) {
  const int64_t swept = kernel.columns, head = kernel.depth;
  if (kernel.merge != nullptr) {
    constexpr int64_t kQueriesToSplit = 2 * 256;
    return {{.sequences = {{kQueriesToSplit / 4, 19}},
             .heads_q = 4,
             .heads_k = 1,
             .dim = 16,
             .dim_v = head}};
  }
  return {{.sequences = {{swept + 7, kernel.rows + 3}}, .heads_q = 1, .heads_k = 1, .dim = head},
          {.sequences = {{kWaveRows, swept + 9}, {2, 5}},
           .heads_k = 1,
           .dim = head - 3,
           .dim_v = 24,
           .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
           .window_left = swept,
           .bias = true,
           .dropout = kDropout},
          {.sequences = {{kWaveRows, kWaveRows}},
           .heads_q = 1,
           .heads_k = 1,
           .dim = head,
           .causal = ROCD_CAUSAL_TOP_LEFT},
          // Rows whose lse is too large to use. With this head size their scores are exact.
          {.sequences = {{5, 19}}, .heads_k = 1, .dim = 16, .bias = true, .first_bias = -8192},
          {.sequences = {{9, 19}}, .heads_q = 1, .heads_k = 1, .dim = head + 8}};
}

/// The least depth that is split.
int64_t depth_to_split(const TestedKernel& kernel) { return 16 * kernel.depth; }

std::vector<known::GemmShape> gemm_shapes(const TestedKernel& kernel) {
  using enum known::Addend;
  const int64_t m = kernel.rows, n = kernel.columns, k = kernel.depth;
  if (kernel.merge != nullptr) return {{1, m, n, depth_to_split(kernel) + 3, 0.5, 2}};
  return {{1, m + 8, n + 5, 2 * k + 3},
          {1, m, n, 2 * k, 0.5, 2, kOut, /*a_along_m=*/true, /*b_along_n=*/true},
          {2, 9, 11, k + 3, 1, 1, kBias, /*a_along_m=*/true, /*b_along_n=*/true}};
}

std::vector<known::FourBitShape> matmul_shapes(const TestedKernel& kernel) {
  constexpr int64_t kCodeRun = 32;
  const int64_t m = kernel.rows, n = kernel.columns, k = kernel.depth;
  if (kernel.merge != nullptr) {
    return {{ROCD_FORMAT_NF4, 64, m, n, depth_to_split(kernel) + kCodeRun, /*nested=*/false,
             /*bias=*/true}};
  }
  return {{ROCD_FORMAT_NF4, 64, m == 1 ? 1 : m + 8, n + 5, 2 * k + kCodeRun},
          {ROCD_FORMAT_FP4, 128, m, n, 2 * k, /*nested=*/true, /*bias=*/true},
          // Rows of weights that start inside a byte.
          {ROCD_FORMAT_NF4, 32, m, 9, k + 3}};
}

std::vector<known::FourBitShape> conversion_shapes(const TestedKernel& kernel) {
  const bool nested = kernel.op == ROCD_OP_DEQUANTIZE_4BIT;
  const int64_t values = kernel.columns;
  // A block within a wave, one that several waves share, and the whole tile.
  return {{ROCD_FORMAT_NF4, 64, 1, 1, values + 37},
          {ROCD_FORMAT_FP4, 2048, 1, 1, values + 38, nested},
          {ROCD_FORMAT_NF4, values, 1, 1, values, nested},
          {ROCD_FORMAT_FP4, 32, 1, 1, values}};
}

}  // namespace

std::vector<KnownCall> known_calls_for(const TestedKernel& kernel) {
  const rocd_op op = kernel.op;
  std::vector<KnownCall> calls;
  if (op == ROCD_OP_GEMM) {
    for (const auto& shape : gemm_shapes(kernel)) calls.push_back(known::gemm(kernel.type, shape));
  } else if (op == ROCD_OP_ATTENTION_FORWARD || op == ROCD_OP_ATTENTION_BACKWARD) {
    const auto shapes = op == ROCD_OP_ATTENTION_FORWARD ? forward_shapes : backward_shapes;
    for (const auto& shape : shapes(kernel))
      calls.push_back(known::attention(op, kernel.type, shape));
  } else {
    const auto shapes = op == ROCD_OP_MATMUL_4BIT ? matmul_shapes : conversion_shapes;
    for (const auto& shape : shapes(kernel))
      calls.push_back(known::four_bit(op, kernel.type, shape));
  }
  return calls;
}

}  // namespace rocd::impl
