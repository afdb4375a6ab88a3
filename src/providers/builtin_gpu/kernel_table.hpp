// The built-in kernels as their self-tests see them.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "providers/builtin_gpu/plan.hpp"
#include "providers/self_tested.hpp"

namespace rocd::impl::builtin_gpu {

class KernelTable {
 public:
  KernelTable() = default;
  explicit KernelTable(gpu::Target target);

  [[nodiscard]] std::span<const TestedKernel> all() const { return kernels_; }

  /// `entry` is a main kernel, which must be able to split its sums if `merged`.
  [[nodiscard]] const TestedKernel& find(const gpu::EntryPoint* entry, rocd_type type,
                                         bool merged) const {
    return kernels_[first_[entry - gpu::kEntryPoints][type] + (merged ? 1 : 0)];
  }

 private:
  std::vector<TestedKernel> kernels_;  ///< Each alone, and next with its merge.
  std::array<std::array<uint16_t, std::size(kTypes)>, std::size(gpu::kEntryPoints)> first_{};
};

}  // namespace rocd::impl::builtin_gpu
