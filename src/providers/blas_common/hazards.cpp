#include "providers/blas_common/hazards.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "common/arithmetic.hpp"

namespace rocd::impl::blas {
namespace {

constexpr const char* kHandOverVariable = "ROCBLAS_USE_HIPBLASLT";

/// By HIP's version, as in Releases.
struct Extent {
  std::array<std::string_view, 2> processors;  ///< How their names start.
  Version since, until;

  [[nodiscard]] bool covers(const Releases& releases, const Gpu& gpu) const {
    return releases.meet(since, until) && std::ranges::any_of(processors, [&](auto start) {
             return !start.empty() && gpu.target.processor.starts_with(start);
           });
  }
};

/// Where rocBLAS may choose hipBLASLt by itself. The last row is for releases that are not known.
constexpr Extent kDefaultHandOvers[] = {{{"gfx12"}, {6, 3}, kNoBound},
                                        {{"gfx950"}, {6, 4}, kNoBound},
                                        {{"gfx942", "gfx117"}, {7, 16}, kNoBound},
                                        {{"gfx"}, {7, 19}, kNoBound}};

/// From hipBLASLt's changelog, which says when a fault was mended, but seldom when it began.
struct Fault {
  Hazard hazard;
  Extent extent;
  /// Null for one that the adapters steer around.
  bool (*strikes)(const Gemm&) = nullptr;
  const char* effect = nullptr;
  const char* mended_in = nullptr;
};

// clang-format off
constexpr Fault kFaults[] = {
    {kMixesUpStrides, {{"gfx"}, {}, {7, 1}},
     [](const Gemm& g) { return g.c.ld != g.out.ld; },
     "mixes up the leading dimensions of c and out", "7.1"},
    // Any kernel can meet this hazard of the hardware. It outlasts, and so covers, two more faults
    // on these GPUs: a read past an operand that is no multiple of the tile (until ROCm 10.1), and
    // an overflow at large leading dimensions (until 10.2).
    {kReadsStaleRegisters, {{"gfx120"}, {}, {7, 18}},
     [](const Gemm&) { return true; },
     "can read stale registers on RDNA 4, and before ROCm 10.1 also past the end of an operand",
     "10.3"},
    {kMiscountsLongDimensions, {{"gfx942"}, {}, {7, 17}},
     [](const Gemm& g) { return std::max({g.m, g.n, g.k}) > 262144; },
     "miscounts its workgroups on MI300 when a dimension is above 262144", "10.2"},
    // Seen with tiles of 192 and 320, which no narrow product is given.
    {kMisplacesOddTails, {{"gfx"}, {}, {7, 17}},
     [](const Gemm& g) { return g.k % 2 != 0 && std::min(g.m, g.n) >= 64 && std::max(g.m, g.n) > 65536; },
     "can drop the last term of an odd k when a side of out is above 65536", "10.2"},
    {kDropsAlpha, {{"gfx942", "gfx950"}, {}, {7, 17}},
     [](const Gemm& g) { return g.type == ROCD_TYPE_BF16 && g.alpha != 1; },
     "has bf16 kernels for this GPU that leave part of out unscaled by alpha", "10.2"},
    // It came with AdaptiveGemmGSUA, which no earlier release has.
    {kRepeatsBeta, {{"gfx"}, {7, 13}, {7, 16}},
     [](const Gemm& g) { return g.beta != 0; },
     "has kernels that apply beta twice", "10.1"},
    {kLosesBias, {{"gfx950"}, {}, {7, 17}}},
};
// clang-format on

const FoundFile* exporter_of(const LoadPlan& plan, std::string_view symbol) {
  const auto found = std::ranges::find_if(
      plan.files, [&](const FoundFile& file) { return file.elf && file.elf->exports(symbol); });
  return found != plan.files.end() ? &*found : nullptr;
}

bool chooses_hipblaslt(const FoundFile* rocblas, const HipChoice& hip, const Gpu& gpu) {
  if (const char* given = std::getenv(kHandOverVariable)) return given[0] == '1';
  if (rocblas == nullptr) return true;
  const Releases releases = releases_of_rocblas(*rocblas, hip);
  return std::ranges::any_of(kDefaultHandOvers,
                             [&](const Extent& row) { return row.covers(releases, gpu); });
}

bool within_tensile_limits(const Gemm& gemm, Why why) {
  // A kernel finds its tile with a division that is exact only up to here.
  constexpr int64_t kMaxTiles = int64_t{1} << 24;
  constexpr int64_t kSmallestTile = 16;
  // The interfaces take batch strides in 64 bits, and pass only 32 of them to the kernels.
  const int64_t stride = std::max(
      {gemm.a.batch_stride, gemm.b.batch_stride, gemm.c.batch_stride, gemm.out.batch_stride});
  if (gemm.batch > 1 && stride > kInt32Limit) {
    why.decline("size_limit", "a batch stride is {}, limit {}", stride, kInt32Limit);
    return why.fix("Make one call for each member of the batch");
  }
  const auto tiles_along = [](int64_t size) { return ceil_div(size, kSmallestTile); };
  const int64_t tiles = tiles_along(gemm.m) * tiles_along(gemm.n) * gemm.batch;
  if (tiles <= kMaxTiles) return true;
  why.decline("size_limit", "out has {} tiles of {} x {}, limit {}", tiles, kSmallestTile,
              kSmallestTile, kMaxTiles);
  return why.fix("Split the product");
}

}  // namespace

const FoundFile* rocblas_in(const LoadPlan& plan) {
  return exporter_of(plan, "rocblas_create_handle");
}

int64_t hipblaslt_hazards(const Releases& releases, const Gpu& gpu) {
  int64_t hazards = 0;
  for (const Fault& fault : kFaults) {
    if (fault.extent.covers(releases, gpu)) hazards |= fault.hazard;
  }
  return hazards;
}

int64_t hand_over_hazards(const LoadPlan& plan, const HipChoice& hip, const Gpu& gpu) {
  const FoundFile* hipblaslt = exporter_of(plan, "hipblasLtCreate");
  if (hipblaslt == nullptr || !chooses_hipblaslt(rocblas_in(plan), hip, gpu)) return 0;
  return kHandsOver | hipblaslt_hazards(releases_of_hipblaslt(*hipblaslt, hip), gpu);
}

bool is_safe(int64_t hazards, const Problem& problem, const Gemm& gemm, Why why) {
  if (!within_tensile_limits(gemm, why)) return false;
  const bool hands_over = (hazards & kHandsOver) != 0;
  if (hands_over && (problem.features & ROCD_FEATURE_DETERMINISTIC) != 0) {
    why.decline("feature", "the call is deterministic, and hipBLASLt may use atomics");
    return why.fix("Set {}=0, so that rocBLAS does not hand it to hipBLASLt", kHandOverVariable);
  }
  for (const Fault& fault : kFaults) {
    if ((hazards & fault.hazard) == 0 || !fault.strikes || !fault.strikes(gemm)) continue;
    why.decline("known_fault", "before ROCm {}, hipBLASLt {}", fault.mended_in, fault.effect);
    if (!hands_over) return why.fix("Install ROCm {} or later", fault.mended_in);
    return why.fix("Set {}=0, so that rocBLAS does not hand it to hipBLASLt", kHandOverVariable);
  }
  return true;
}

}  // namespace rocd::impl::blas
