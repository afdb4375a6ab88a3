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

/// By kernel and type: an index of gpu::kEntryPoints, or -1.
constexpr auto kEntryTable = [] {
  std::array<std::array<int, kTypeCount>, std::size(gpu::kKernelRows)> table{};
  for (auto& types : table) types.fill(-1);
  for (int index = 0; index < std::ssize(gpu::kEntryPoints); ++index) {
    const gpu::EntryPoint& entry = gpu::kEntryPoints[index];
    for (const rocd_type type : kTypes) {
      if (entry.type != type && entry.type != gpu::kAnyType) continue;
      table[static_cast<int>(entry.kernel)][type] = index;
    }
  }
  return table;
}();

/// The main kernels of each operation and type, in the table's order.
constexpr auto kMainKernels = [] {
  std::array<std::array<KernelOrder, kTypeCount>, kOpLimit> table{};
  for (std::size_t kernel = 0; kernel < std::size(gpu::kKernelRows); ++kernel) {
    for (const rocd_type type : kTypes) {
      const rocd_op op = gpu::kKernelRows[kernel].op;
      if (op != 0 && kEntryTable[kernel][type] >= 0) {
        table[op][type].add(&gpu::kEntryPoints[kEntryTable[kernel][type]]);
      }
    }
  }
  return table;
}();

void add_those_for(gpu::Rows rows, const Problem& problem, KernelOrder& order) {
  const auto applies = planner_of(problem.op).applies;
  for (const gpu::EntryPoint* entry : kMainKernels[problem.op][problem.type]) {
    if (row_of(entry->kernel).rows != rows) continue;
    if (applies == nullptr || applies(entry->kernel, problem)) order.add(entry);
  }
}

/// Among which a variant can choose: that for many rows, and then perhaps that for few.
int count_tiles(const Problem& problem) {
  KernelOrder many, few;
  add_those_for(gpu::Rows::kMany, problem, many);
  add_those_for(gpu::Rows::kFew, problem, few);
  const auto can_split = planner_of(problem.op).can_split;
  if (many.begin() == many.end() || row_of((*many.begin())->kernel).merge == gpu::kNoKernel ||
      (can_split != nullptr && !can_split(problem))) {
    return 0;
  }
  return few.begin() != few.end() ? 2 : 1;
}

constexpr int kVariantsPerTile = kSplittings.size();

/// A number means the same for every problem of an operation that has it.
bool has_variant(const Problem& problem, int variant) {
  return variant >= 1 && variant <= count_tiles(problem) * kVariantsPerTile;
}

}  // namespace

const Planner& planner_of(rocd_op op) {
#define ROCD_ADDRESS(op, name, Args) &planners::name,
  static constexpr const Planner* kPlanners[] = {ROCD_OPERATIONS(ROCD_ADDRESS)};
#undef ROCD_ADDRESS
  return *kPlanners[op - kOps[0]];
}

const gpu::EntryPoint* find_entry_point(Kernel kernel, rocd_type type) {
  const int index = kEntryTable[static_cast<int>(kernel)][type];
  return index >= 0 ? &gpu::kEntryPoints[index] : nullptr;
}

bool below_limit(const char* what, double count, Why why) {
  return count < gpu::kLengthLimit ||
         why.decline("size_limit", "{} {:.0f}, limit {}", what, count, gpu::kLengthLimit - 1) ||
         why.fix("Divide the work among several calls");
}

bool within_limits(const Problem& problem, Why why) {
  return planner_of(problem.op).within_limits(problem, why);
}

std::string variant_name(const Problem& problem, int variant) {
  if (!has_variant(problem, variant)) return {};
  const char* tile = planner_of(problem.op).tile_names[(variant - 1) / kVariantsPerTile];
  const char* splitting = kSplittings[(variant - 1) % kVariantsPerTile].second;
  return tile != nullptr ? text("{}-{}", tile, splitting) : splitting;
}

KernelOrder order_kernels(const Problem& problem, gpu::Target target, int variant) {
  using enum gpu::Rows;
  KernelOrder order;
  bool few_rows = variant > kVariantsPerTile;
  if (!has_variant(problem, variant)) {
    const auto has_few_rows = planner_of(problem.op).has_few_rows;
    few_rows = has_few_rows != nullptr && has_few_rows(problem, target);
    add_those_for(kOne, problem, order);
  }
  add_those_for(few_rows ? kFew : kMany, problem, order);
  add_those_for(few_rows ? kMany : kFew, problem, order);
  return order;
}

Splitting splitting_of(const Problem& problem, int variant) {
  return has_variant(problem, variant) ? kSplittings[(variant - 1) % kVariantsPerTile].first
                                       : Splitting::kPlanned;
}

LaunchPlan make_plan(const Problem& problem, const Hardware& hardware, Choice choice,
                     void* workspace) {
  return planner_of(problem.op).plan(problem, hardware, choice, workspace);
}

}  // namespace rocd::impl::builtin_gpu
