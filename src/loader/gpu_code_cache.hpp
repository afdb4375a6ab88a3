// The GPU targets of large libraries, kept on disk: finding them means visiting, and often
// decompressing, hundreds of bundles.
#pragma once

#include "loader/cache_folder.hpp"
#include "loader/elf_file.hpp"

namespace rocd::impl {

inline constexpr const char* kInspections = "inspections";  ///< The folder in ROCM_DISPATCH_HOME.
inline constexpr std::size_t kMaxInspections = 1024;

std::string format_gpu_code(uint64_t key, const GpuCode& code);

/// Nothing if the text is garbled, for another key or in another format.
std::optional<GpuCode> parse_gpu_code(uint64_t key, std::string_view content);

}  // namespace rocd::impl
