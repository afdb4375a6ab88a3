// What the planners of the operations share.
#pragma once

#include <algorithm>

#include "common/arithmetic.hpp"
#include "ops/operation.hpp"
#include "providers/builtin_gpu/plan.hpp"

namespace rocd::impl::builtin_gpu {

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

/// One kernel, on a row of workgroups.
template <class Arguments>
LaunchPlan plain_plan(Choice choice, int64_t workgroups, const Arguments& arguments) {
  LaunchPlan plan;
  plan.main = {choice.entry, {workgroups, 1, 1}, gpu::kPlainThreads};
  plan.set_arguments(arguments);
  return plan;
}

/// Declines a count that the kernels' 32 bits cannot hold.
bool below_limit(const char* what, double count, Why why);

/// What the rows of the kernel table cannot say of an operation.
struct Planner {
  bool (&within_limits)(const Problem& problem, Why why);
  TileSize (&tile)(gpu::Kernel kernel, rocd_type type, gpu::Target target);
  LaunchPlan (&plan)(const Problem& problem, const Hardware& hardware, Choice choice,
                     void* workspace);

  /// Whether a kernel can compute the problem, however slowly. Null: each can.
  bool (*applies)(gpu::Kernel kernel, const Problem& problem);
  /// Whether the kernels for Rows::kFew come first.
  bool (*has_few_rows)(const Problem& problem, gpu::Target target);
  /// Whether there is anything to split. Null: if its kernels have a merge.
  bool (*can_split)(const Problem& problem);
  /// What variants call the tiles for many rows and for few.
  const char* tile_names[2];
};

namespace planners {
#define ROCD_DECLARE(op, name, Args) extern const Planner name;
ROCD_OPERATIONS(ROCD_DECLARE)
#undef ROCD_DECLARE
}  // namespace planners

const Planner& planner_of(rocd_op op);

}  // namespace rocd::impl::builtin_gpu
