#include "loader/library_names.hpp"

#include <algorithm>

#include "platform/vendor_layout.hpp"

namespace rocd::impl {
namespace {

constexpr std::string_view kLanguageRuntimes[] = {"libc",       "libm",      "libmvec",   "libdl",
                                                  "libpthread", "librt",     "libresolv", "libutil",
                                                  "libanl",     "libstdc++", "libgcc_s"};

}  // namespace

std::string_view library_stem(std::string_view name) { return name.substr(0, name.find(".so")); }

std::string_view library_family(std::string_view name) {
  name = library_stem(name);
  // Before ROCm 7.12 it exports a whole copy of ROCm SMI, whose statics both would then destroy.
  if (name == "libamd_smi") return "librocm_smi64";
  return name.substr(0, std::min(name.find('-'), name.find("_rocm")));
}

bool is_language_runtime(std::string_view name) {
  return name.starts_with("ld-linux") ||
         std::ranges::count(kLanguageRuntimes, library_stem(name)) != 0;
}

bool is_vendor_library(std::string_view name) {
  return std::ranges::any_of(vendor_layout::kLibraryPrefixes,
                             [&](auto start) { return name.starts_with(start); });
}

bool has_hip_name(std::string_view name) {
  return name.starts_with("libamdhip64") && library_stem(name) != name;
}

bool is_hip_runtime(const DynamicSection& dynamic, const SymbolTable& symbols) {
  // A tracer exports the same functions, but forwards them to a runtime that it links.
  return symbols.find(kHipMarker) && symbols.find(std::string_view("hipGetDeviceCount")) &&
         std::ranges::none_of(dynamic.needed, has_hip_name);
}

std::vector<std::string> hip_companions(const DynamicSection& hip) {
  const auto is_comgr = [](std::string_view name) { return name.starts_with("libamd_comgr"); };
  if (std::ranges::any_of(hip.needed, is_comgr)) return {};
  // The code object manager's SONAME changed during HIP 6.
  if (hip.soname.ends_with(".so.5")) return {"libamd_comgr.so.2"};
  if (hip.soname.ends_with(".so.7")) return {"libamd_comgr.so.3"};
  return {"libamd_comgr.so.2", "libamd_comgr.so.3"};
}

}  // namespace rocd::impl
