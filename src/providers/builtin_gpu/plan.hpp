// Which of the built-in kernels serve a problem, on what grid and with what arguments. Pure.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "gpu/interface/interface.hpp"
#include "ops/problem.hpp"
#include "support/reason.hpp"

namespace rocd::impl::builtin_gpu {

struct Hardware {
  gpu::Target target;  ///< As the code object was built.
  int compute_units;
};

struct Step {
  const gpu::EntryPoint* entry = nullptr;
  std::array<int64_t, 3> grid{};  ///< In workgroups; may exceed what one launch can take.
  int threads = 0;
};

struct LaunchPlan {
  Step before[4];  ///< What `main` needs worked out first, if anything.
  Step main;
  Step merge;     ///< Has an entry point only if `main` splits its sums over workgroups.
  Step after[3];  ///< What `main` leaves out, if anything.
  uint64_t workspace_bytes = 0;

  /// The one argument of every step. It starts with a gpu::GridOrigin.
  alignas(8) std::byte arguments[1792];
  std::size_t argument_bytes = 0;

  template <class Arguments>
  void set_arguments(const Arguments& given) {
    static_assert(sizeof given <= sizeof arguments && offsetof(Arguments, origin) == 0);
    argument_bytes = sizeof given;
    std::memcpy(arguments, &given, sizeof given);
  }

  void set_origin(gpu::GridOrigin origin) { std::memcpy(arguments, &origin, sizeof origin); }

  /// In order. Those without an entry point are skipped.
  [[nodiscard]] std::array<const Step*, 9> steps() const {
    return {&before[0], &before[1], &before[2], &before[3], &main,
            &merge,     &after[0],  &after[1],  &after[2]};
  }
};

/// How far to split sums over workgroups, in halves of what the planner aims for.
enum class Splitting { kNone = 0, kLess = 1, kPlanned = 2, kMore = 4 };

struct Choice {
  const gpu::EntryPoint* entry;  ///< Of the main step.
  Splitting splitting = Splitting::kPlanned;
};

/// Main kernels that can each compute a problem, the best first.
class KernelOrder {
 public:
  constexpr void add(const gpu::EntryPoint* entry) { entries_.at(count_++) = entry; }

  [[nodiscard]] const gpu::EntryPoint* const* begin() const { return entries_.data(); }
  [[nodiscard]] const gpu::EntryPoint* const* end() const { return entries_.data() + count_; }

 private:
  std::array<const gpu::EntryPoint*, 12> entries_{};
  std::size_t count_ = 0;
};

/// Whether the kernels' 32-bit counts can hold the problem.
bool within_limits(const Problem& problem, Why why);

/// As Kernels::variant_name. A variant is a tile and a degree of splitting.
std::string variant_name(const Problem& problem, int variant);

// A `variant` that the problem lacks counts as 0.
KernelOrder order_kernels(const Problem& problem, gpu::Target target, int variant = 0);
Splitting splitting_of(const Problem& problem, int variant);

/// `choice` has one of the problem's kernels. `workspace` may be null, to learn its size.
LaunchPlan make_plan(const Problem& problem, const Hardware& hardware, Choice choice,
                     void* workspace);

}  // namespace rocd::impl::builtin_gpu
