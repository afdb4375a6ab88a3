// All that the kernels share with the provider that launches them.
#pragma once

#include "gpu/arguments.hpp"
#include "gpu/entry_points.hpp"
#include "gpu/shapes.hpp"

namespace rocd::impl::gpu {

/// Each code object exports it as kInterfaceSymbol, for the provider to read from the file.
struct Interface {
  uint32_t version;
  Target target;
};

inline constexpr char kInterfaceSymbol[] = "rocd_gpu_interface";

/// Raise it whenever an argument struct, an entry point or a shape changes.
inline constexpr uint32_t kInterfaceVersion = 8;

}  // namespace rocd::impl::gpu
