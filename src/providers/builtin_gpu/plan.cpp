#include "providers/builtin_gpu/plan.hpp"

#include <algorithm>
#include <utility>

#include "providers/builtin_gpu/planning.hpp"
#include "support/error.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

using gpu::Kernel;

constexpr std::array<std::pair<Splitting, const char*>, 4> kSplittings = {
    {{Splitting::kPlanned, "split"},
     {Splitting::kNone, "unsplit"},
     {Splitting::kLess, "split-less"},
     {Splitting::kMore, "split-more"}}};

/// Among which a variant can choose: the general one, and then perhaps that for few rows.
int count_tiles(const Problem& problem) {
  switch (problem.op) {
    case ROCD_OP_ATTENTION_FORWARD:
      return can_decode(problem.as.attention, problem.type) ? 2 : 1;
    case ROCD_OP_ATTENTION_BACKWARD:
      return problem.as.attention.heads_q > problem.as.attention.heads_k ? 1 : 0;
    case ROCD_OP_GEMM:
      return find_entry_point(Kernel::kGemmSkinny, problem.type) ? 2 : 1;
    case ROCD_OP_MATMUL_4BIT:
      return find_entry_point(Kernel::kMatmul4BitSkinny, problem.type) ? 2 : 1;
    default:
      return 0;
  }
}

/// What a variant settles in the planner's stead.
struct Variant {
  std::optional<bool> few_rows;  ///< The decode or skinny kernel, where there is one.
  Splitting splitting = Splitting::kPlanned;
};

/// A number means the same for every problem of an operation that has it.
Variant variant_of(const Problem& problem, int variant) {
  constexpr int kEach = kSplittings.size();
  if (variant < 1 || variant > count_tiles(problem) * kEach) return {};
  return {variant > kEach, kSplittings[(variant - 1) % kEach].first};
}

bool below_limit(const char* what, double count, Why why) {
  return count < gpu::kLengthLimit ||
         why.decline("size_limit", "{} {:.0f}, limit {}", what, count, gpu::kLengthLimit - 1) ||
         why.fix("Divide the work among several calls");
}

bool tiles_below_limit(int64_t m, int64_t n, Why why) {
  const gpu::GemmShape smallest = gpu::gemm_shape(Kernel::kGemmSkinny);
  return below_limit("output tiles",
                     static_cast<double>(divide_up(std::min(m, n), smallest.m)) *
                         static_cast<double>(divide_up(std::max(m, n), smallest.n)),
                     why);
}

/// By kernel and type.
constexpr auto kEntryTable = [] {
  constexpr auto kLast = std::ranges::max(gpu::kEntryPoints, {}, &gpu::EntryPoint::kernel).kernel;
  std::array<std::array<const gpu::EntryPoint*, std::size(kTypes)>, static_cast<int>(kLast) + 1>
      table{};
  for (const gpu::EntryPoint& entry : gpu::kEntryPoints) {
    for (const rocd_type type : kTypes) {
      if (entry.type != type && entry.type != gpu::kAnyType) continue;
      table[static_cast<int>(entry.kernel)][type] = &entry;
    }
  }
  return table;
}();

}  // namespace

const gpu::EntryPoint* find_entry_point(Kernel kernel, rocd_type type) {
  return kEntryTable[static_cast<int>(kernel)][type];
}

void KernelOrder::add(Kernel kernel, rocd_type type) {
  if (const gpu::EntryPoint* entry = find_entry_point(kernel, type)) entries_.at(count_++) = entry;
}

bool within_limits(const Problem& problem, Why why) {
  const auto fits = [why](const char* what, int64_t count) {
    return below_limit(what, static_cast<double>(count), why);
  };
  switch (problem.op) {
    case ROCD_OP_ATTENTION_FORWARD:
    case ROCD_OP_ATTENTION_BACKWARD: {
      const rocd_attention_problem& attention = problem.as.attention;
      return fits("sequences", attention.batch) && fits("heads", attention.heads_q) &&
             fits("queries", attention.seq_q) &&
             fits("queries times heads per KV head",
                  attention.seq_q * (attention.heads_q / attention.heads_k)) &&
             fits("keys", std::max(attention.seq_k, attention.rows_k));
    }
    case ROCD_OP_GEMM: {
      const rocd_gemm_problem& gemm = problem.as.gemm;
      return fits("batch size", std::max(gemm.batch[0], gemm.batch[1])) &&
             tiles_below_limit(gemm.m, gemm.n, why);
    }
    case ROCD_OP_MATMUL_4BIT:
      return tiles_below_limit(problem.as.matmul_4bit.m, problem.as.matmul_4bit.n, why);
    default:
      return fits("groups of 4096 values",
                  problem.as.convert_4bit.weights.count / gpu::kConvertValues);
  }
}

std::string variant_name(const Problem& problem, int variant) {
  const Variant choice = variant_of(problem, variant);
  if (!choice.few_rows.has_value()) return {};
  const char* const splitting = kSplittings[(variant - 1) % kSplittings.size()].second;
  if (problem.op == ROCD_OP_ATTENTION_BACKWARD) return splitting;
  if (problem.op == ROCD_OP_ATTENTION_FORWARD) {
    return text("{}-{}", *choice.few_rows ? "decode" : "prefill", splitting);
  }
  return text("{}-{}", *choice.few_rows ? "skinny" : "square", splitting);
}

KernelOrder order_kernels(const Problem& problem, gpu::Target target, int variant) {
  const std::optional<bool> few_rows = variant_of(problem, variant).few_rows;
  KernelOrder order;
  switch (problem.op) {
    case ROCD_OP_ATTENTION_FORWARD:
      return order_attention(problem.as.attention, problem.type, target, few_rows);
    case ROCD_OP_ATTENTION_BACKWARD:
      return order_attention_backward(problem.as.attention, problem.type);
    case ROCD_OP_GEMM:
      return order_gemm(problem.as.gemm, problem.type, few_rows);
    case ROCD_OP_MATMUL_4BIT:
      return order_matmul_4bit(problem.as.matmul_4bit, problem.type, few_rows);
    case ROCD_OP_QUANTIZE_4BIT:
      order.add(Kernel::kQuantize, problem.type);
      return order;
    case ROCD_OP_DEQUANTIZE_4BIT:
      order.add(Kernel::kDequantize, problem.type);
      return order;
    default:
      fail(ROCD_INTERNAL_ERROR, "builtin-gpu has no kernel for {}", op_name(problem.op));
  }
}

Splitting splitting_of(const Problem& problem, int variant) {
  return variant_of(problem, variant).splitting;
}

Plan make_plan(const Problem& problem, const Hardware& hardware, Choice choice, void* workspace) {
  switch (problem.op) {
    case ROCD_OP_ATTENTION_FORWARD:
      return plan_attention(problem.as.attention, problem.type, hardware, choice, workspace);
    case ROCD_OP_ATTENTION_BACKWARD:
      return plan_attention_backward(problem.as.attention, problem.type, hardware, choice,
                                     workspace);
    case ROCD_OP_GEMM:
      return plan_gemm(problem.as.gemm, problem.type, hardware, choice, workspace);
    case ROCD_OP_MATMUL_4BIT:
      return plan_matmul_4bit(problem.as.matmul_4bit, problem.type, hardware, choice, workspace);
    case ROCD_OP_QUANTIZE_4BIT:
    case ROCD_OP_DEQUANTIZE_4BIT:
      return plan_convert(problem.as.convert_4bit, problem.type, choice);
    default:
      fail(ROCD_INTERNAL_ERROR, "builtin-gpu has no kernel for {}", op_name(problem.op));
  }
}

}  // namespace rocd::impl::builtin_gpu
