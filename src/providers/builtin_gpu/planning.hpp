// What the planners of the operations share.
#pragma once

#include <algorithm>

#include "common/arithmetic.hpp"
#include "ops/operation.hpp"
#include "providers/builtin_gpu/plan.hpp"

namespace rocd::impl::builtin_gpu {

/// Null if the kernel has none for the type.
const gpu::EntryPoint* find_entry_point(gpu::Kernel kernel, rocd_type type);

/// How many workgroups along x give the device `waves_per_unit` waves on every compute unit.
inline int64_t room_along_x(const Step& step, const Hardware& hardware, int waves_per_unit,
                            Splitting splitting) {
  const int waves = waves_per_unit * static_cast<int>(splitting) / 2;
  return int64_t{std::max(1, hardware.compute_units)} * waves * 64 / step.threads / step.grid[1] /
         step.grid[2];
}

/// How many ways to split each workgroup's sum to fill that. It never falls as `most` grows.
inline int64_t count_splits(const Step& step, const Hardware& hardware, int waves_per_unit,
                            Splitting splitting, int64_t most) {
  const int64_t room = room_along_x(step, hardware, waves_per_unit, splitting) / step.grid[0];
  return std::max<int64_t>(1, std::min(room, most));
}

/// log2 of the dies that workgroups are dealt to. No single die has so many compute units, and
/// MI300A's six dies count as one.
inline uint32_t die_shift(const Hardware& hardware) {
  return hardware.compute_units > 128 && hardware.compute_units % 8 == 0 ? 3 : 0;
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
