// The code objects that are built from kernels/gpu.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "gpu/interface/interface.hpp"
#include "loader/loader.hpp"

namespace rocd::impl {

inline constexpr std::string_view kBuiltinCodePrefix = "rocm_dispatch_gpu_";

/// Those for every GPU, in search order.
std::vector<FoundFile> find_builtin_code(Loader& loader);

/// Zeros if the file has none.
gpu::Interface interface_of(const ElfFile& elf);

/// Whether this library can launch the kernels that have it.
bool is_current(const gpu::Interface& interface);

/// On the current device. Loads the kernel's whole module. Throws as resident_kernels.
void* builtin_kernel(const Hip& hip, const FoundFile& file, const gpu::EntryPoint& entry);

}  // namespace rocd::impl
