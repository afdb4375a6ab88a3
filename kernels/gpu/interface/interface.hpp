// All that the kernels share with the provider that launches them.
#pragma once

#include "gpu/interface/arguments.hpp"
#include "gpu/interface/grid_order.hpp"
#include "gpu/interface/kernel_table.hpp"
#include "gpu/interface/shapes.hpp"

namespace rocd::impl::gpu {

/// A GPU's file exports it as kInterfaceSymbol, and each module's code object as rocd_code_MODULE.
/// The provider reads both from the file.
struct Interface {
  uint32_t version;
  Target target;
};

inline constexpr char kInterfaceSymbol[] = "rocd_gpu_interface";

/// Raise it whenever an argument struct, an entry point or a shape changes.
inline constexpr uint32_t kInterfaceVersion = 12;

}  // namespace rocd::impl::gpu
