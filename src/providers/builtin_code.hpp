// The code objects that are built from kernels/gpu.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "gpu/interface/interface.hpp"
#include "loader/files.hpp"
#include "loader/loader.hpp"
#include "platform/hip.hpp"

namespace rocd::impl {

/// The kernels of an image on the current device, in the order of `names`, which must be
/// static. One of each `identity` is loaded once for each device and for good, since queued work
/// and captured graphs may outlive a context. Throws ROCD_OUT_OF_MEMORY, or Declined with `path`
/// and `fix`.
std::span<void* const> resident_kernels(const Hip& hip, const std::string& identity,
                                        const std::function<std::string()>& read_image,
                                        const std::string& path, std::span<const char* const> names,
                                        const char* fix);

inline constexpr std::string_view kBuiltinCodePrefix = "rocm_dispatch_gpu_";

/// Those for every GPU, in search order.
std::vector<FoundFile> find_builtin_code(Loader& loader);

/// Zeros if the file has none.
gpu::Interface interface_of(const ElfFile& elf);

/// Whether this library can launch the kernels that have it.
bool is_current(const gpu::Interface& interface);

/// On the current device. Loads the kernel's whole module. Throws as resident_kernels.
void* builtin_kernel(const Hip& hip, const FoundFile& file, const gpu::EntryPoint& entry);

inline gpu::WeightsArguments weights_arguments(const rocd_weight_matrix& weights, rocd_type type) {
  return {.weights = weights,
          .layout = tile_layout(weights),
          .tiles = static_cast<char*>(weights.imported),
          .type = type,
          .depth = static_cast<uint32_t>(round_up(weights.k, gpu::kOctet))};
}

/// For rocd_decode_tiles. Returns its grid.
inline std::pair<int64_t, int64_t> set_decoding(gpu::WeightsArguments& arguments, int64_t first_row,
                                                int64_t rows, const rocd_view& out) {
  arguments.first_row = first_row;
  arguments.rows = rows;
  arguments.out = out;
  return {ceil_div(arguments.depth, gpu::kDecodedColumns), ceil_div(rows, gpu::kDecodedRows)};
}

}  // namespace rocd::impl
