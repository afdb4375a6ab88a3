#include "providers/builtin_gpu/kernel_table.hpp"

#include "providers/builtin_gpu/planning.hpp"

namespace rocd::impl::builtin_gpu {

KernelTable::KernelTable(gpu::Target target) {
  for (const gpu::EntryPoint& entry : gpu::kEntryPoints) {
    const gpu::KernelRow& row = row_of(entry.kernel);
    if (row.op == 0) continue;  // A pass is tested with the kernels that use it.
    for (const rocd_type type : kTypes) {
      if (find_entry_point(entry.kernel, type) != &entry || !is_defined(row.op, type)) continue;
      TestedKernel kernel{entry.name, nullptr, row.op, type,
                          planner_of(row.op).tile(entry.kernel, type, target)};
      first_[&entry - gpu::kEntryPoints][type] = static_cast<uint16_t>(kernels_.size());
      kernels_.push_back(kernel);
      if (row.merge == gpu::kNoKernel) continue;
      kernel.merge = find_entry_point(row.merge, type)->name;
      kernels_.push_back(kernel);
    }
  }
}

}  // namespace rocd::impl::builtin_gpu
