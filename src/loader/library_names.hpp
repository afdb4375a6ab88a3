// What is known about libraries by name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loader/symbol_table.hpp"

namespace rocd::impl {

/// "libfoo" of "libfoo.so.1.2".
std::string_view library_stem(std::string_view name);

/// Equal for builds of one library: "libfoo.so.1", "libfoo-3f9a.so.2" and "libfoo_rocm72.so".
std::string_view library_family(std::string_view name);

/// Part of glibc, libstdc++ or libgcc, which always come from the system.
bool is_language_runtime(std::string_view name);

/// Part of ROCm, or a kernel library: never taken from outside a sysroot or a hermetic search.
bool is_vendor_library(std::string_view name);

bool has_hip_name(std::string_view name);

/// Every HIP runtime exports this, and little else does.
inline constexpr std::string_view kHipMarker = "hipRuntimeGetVersion";

/// By contents, whatever the file is called.
bool is_hip_runtime(const DynamicSection& dynamic, const SymbolTable& symbols);

/// What a HIP runtime may open by name once it runs, beyond its DT_NEEDED.
std::vector<std::string> hip_companions(const DynamicSection& hip);

}  // namespace rocd::impl
