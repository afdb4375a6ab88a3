// What vendors call their libraries, and where they put them. The loader knows only these tables.
#pragma once

#include <string_view>

namespace rocd::impl::vendor_layout {

/// Each names the prefix of one library.
inline constexpr const char* kPrefixVariables[] = {"AOTRITON_INSTALLED_PREFIX", "MAGMA_HOME",
                                                   "AITER_ASM_DIR"};

/// Under a prefix, besides lib.
inline constexpr const char* kComponentFolders[] = {"core-*/lib",
                                                    "magma/lib",
                                                    "aotriton/lib",
                                                    "lib/rocm_sysdeps/lib",
                                                    "core-*/lib/rocm_sysdeps/lib",
                                                    "lib/intel64"};

/// Debian keeps each build of a BLAS in a folder of its own.
inline constexpr const char* kBlasFolders[] = {
    "openblas-pthread",  "openblas-openmp",   "openblas-serial", "openblas64-pthread",
    "openblas64-openmp", "openblas64-serial", "blis-pthread",    "blis-openmp",
    "blis-serial",       "blis64-pthread",    "blis64-openmp",   "blis64-serial"};

/// Under site-packages.
inline constexpr const char* kWheelFolders[] = {"torch/lib", "bitsandbytes", "aiter_meta",
                                                "_rocm_sdk_*/lib",
                                                "_rocm_sdk_*/lib/rocm_sysdeps/lib"};

/// Whether a Python package brings a ROCm, which the wheels around it may share.
constexpr bool bundles_rocm(std::string_view package) {
  return package == "torch" || package.starts_with("_rocm_sdk_");
}

/// How the names begin of libraries that a hermetic search must not take from the system.
inline constexpr std::string_view kLibraryPrefixes[] = {
    "libamd_",  "libamdhip", "libaotriton", "libbitsandbytes", "libhip", "libhsa",
    "libmagma", "libMIOpen", "libmkl",      "librccl",         "libroc"};

}  // namespace rocd::impl::vendor_layout
