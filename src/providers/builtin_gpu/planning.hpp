// What the planners of the operations share.
#pragma once

#include <algorithm>
#include <optional>

#include "providers/builtin_gpu/plan.hpp"

namespace rocd::impl::builtin_gpu {

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

/// Null if the kernel has none for the type.
const gpu::EntryPoint* find_entry_point(gpu::Kernel kernel, rocd_type type);

/// How many ways to split each workgroup's sum so that the device has `waves_per_unit` waves on
/// every compute unit. It never falls as `most` grows, so neither does the workspace.
inline int64_t count_splits(const Step& step, const Hardware& hardware, int waves_per_unit,
                            Splitting splitting, int64_t most) {
  const int waves = waves_per_unit * static_cast<int>(splitting) / 2;
  int64_t room = int64_t{std::max(1, hardware.compute_units)} * waves * 64 / step.threads;
  for (const int64_t extent : step.grid) room /= extent;
  return std::max<int64_t>(1, std::min(room, most));
}

/// Whether a decode kernel can compute the problem, however slowly.
bool can_decode(const rocd_attention_problem& problem, rocd_type type);

// `few_rows` says whether decode or skinny kernels come first; without it, the problem does.

KernelOrder order_attention(const rocd_attention_problem& problem, rocd_type type,
                            gpu::Target target, std::optional<bool> few_rows);
KernelOrder order_attention_backward(const rocd_attention_problem& problem, rocd_type type);
KernelOrder order_gemm(const rocd_gemm_problem& problem, rocd_type type,
                       std::optional<bool> few_rows);
KernelOrder order_matmul_4bit(const rocd_matmul_4bit_problem& problem, rocd_type type,
                              std::optional<bool> few_rows);

Plan plan_attention(const rocd_attention_problem& problem, rocd_type type, const Hardware& hardware,
                    Choice choice, void* workspace);

Plan plan_attention_backward(const rocd_attention_problem& problem, rocd_type type,
                             const Hardware& hardware, Choice choice, void* workspace);

Plan plan_gemm(const rocd_gemm_problem& problem, rocd_type type, const Hardware& hardware,
               Choice choice, void* workspace);

Plan plan_matmul_4bit(const rocd_matmul_4bit_problem& problem, rocd_type type,
                      const Hardware& hardware, Choice choice, void* workspace);

Plan plan_convert(const rocd_convert_4bit_problem& problem, rocd_type type, Choice choice);

}  // namespace rocd::impl::builtin_gpu
