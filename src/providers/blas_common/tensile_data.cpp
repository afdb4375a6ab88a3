#include "providers/blas_common/tensile_data.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "loader/files.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::blas {
namespace {

enum Habit : unsigned {
  kFindsItselfUnderAnyName = 1,
  kDescendsFromVariable = 2,  ///< It looks for an arch's subdirectory there too.
  kHasXnackSubdirectories = 4,
  kSkipsEmptySubdirectory = 8,  ///< One without an index does not hide its parent.
};

/// How the releases from `first` on, up to the next row of their table, find their data.
struct Lookup {
  Version first;
  std::vector<const char*> directories;  ///< Beside the library. The first that exists is taken.
  unsigned habits = 0;

  [[nodiscard]] bool has(Habit habit) const { return (habits & habit) != 0; }
};

struct Vendor {
  const char* name;
  const char* variable;
  const char* own_name;     ///< It finds its own directory by looking for this in the loaded paths.
  const char* last_resort;  ///< The directory taken when no other exists.
  std::vector<const char*> extensions;
  std::vector<Lookup> lookups;
};

const Vendor& rocblas_vendor() {
  static const Vendor vendor{
      .name = "rocBLAS",
      .variable = "ROCBLAS_TENSILE_LIBPATH",
      .own_name = "rocblas.",
      .last_resort = "rocblas/library",
      .extensions = {".dat", ".yaml"},
      .lookups = {
          {{0}, {"../../Tensile/library", "library"}},
          {{4}, {"../../Tensile/library", "library", "../rocblas/library"}},
          {{4, 1},
           {"../../Tensile/library", "library", "../rocblas/library"},
           kDescendsFromVariable},
          {{5},
           {"../../Tensile/library", "library", "../rocblas/library", "../Tensile/library"},
           kDescendsFromVariable | kHasXnackSubdirectories},
      }};
  return vendor;
}

const Vendor& hipblaslt_vendor() {
  static const Vendor vendor{.name = "hipBLASLt",
                             .variable = "HIPBLASLT_TENSILE_LIBPATH",
                             .own_name = "libhipblaslt",
                             .last_resort = "hipblaslt/library",
                             .extensions = {".dat", ".dat.zlib", ".yaml"},
                             .lookups = {
                                 {{0}, {"../Tensile/library"}},
                                 {{1},
                                  {"hipblaslt/library", "../Tensile/library", "library"},
                                  kFindsItselfUnderAnyName | kSkipsEmptySubdirectory},
                             }};
  return vendor;
}

/// Debian and Ubuntu patch rocBLAS to read rocblas/RELEASE/library in place of rocblas/library.
std::optional<std::string> debian_directory(const FoundFile& library) {
  const std::string beside = parent_of(library.path);
  for (const std::string& name : list_directory(beside + "/rocblas")) {
    const std::string path = text("/rocblas/{}/library", name);
    if (Version::parse(name) && library.elf->has_string(path)) return beside + path;
  }
  return std::nullopt;
}

std::string directory_beside(const Vendor& vendor, const Lookup& lookup, const FoundFile& library) {
  const std::string beside = parent_of(library.path) + "/";
  for (const char* directory : lookup.directories) {
    if (is_readable(beside + directory)) return beside + directory;
  }
  return debian_directory(library).value_or(beside + vendor.last_resort);
}

/// The processors that the entries of `directory` are named after.
std::set<std::string> archs_named_in(const std::string& directory, bool code_objects_only) {
  std::set<std::string> archs;
  for (const std::string& name : list_directory(directory)) {
    if (code_objects_only && !name.ends_with(".co") && !name.ends_with(".hsaco")) continue;
    const std::size_t start = name.rfind("gfx");
    if (start == std::string::npos) continue;
    archs.insert(name.substr(start, name.find_first_not_of("0123456789abcdef", start + 3) - start));
  }
  return archs;
}

std::optional<std::string> find_index(const Vendor& vendor, const std::string& directory,
                                      const std::string& arch) {
  for (const std::string& suffix : {"_lazy_" + arch, "_" + arch, std::string()}) {
    for (const char* extension : vendor.extensions) {
      std::string path = text("{}/TensileLibrary{}{}", directory, suffix, extension);
      if (!is_readable(path) || is_directory(path)) continue;
      // An index for all archs does not say which they are.
      if (!suffix.empty() || archs_named_in(directory, true).contains(arch)) return path;
    }
  }
  return std::nullopt;
}

std::string arch_directory(const Vendor& vendor, const Lookup& lookup, const std::string& base,
                           const TargetId& target) {
  const std::string plain = text("{}/{}", base, target.processor);
  if (lookup.has(kHasXnackSubdirectories) && target.xnack != TargetFeature::kAny) {
    std::string by_mode = plain + (target.xnack == TargetFeature::kOn ? "-xnack+" : "-xnack-");
    if (is_readable(by_mode)) return by_mode;
  }
  const bool taken = lookup.has(kSkipsEmptySubdirectory)
                         ? find_index(vendor, plain, target.processor).has_value()
                         : is_readable(plain);
  return taken ? plain : base;
}

/// Makes the directory and its index companions, if it has one.
bool adopt_index(Candidate& candidate, const Vendor& vendor, const std::string& directory,
                 const std::string& arch) {
  const auto index = find_index(vendor, directory, arch);
  if (index) candidate.companions.insert(candidate.companions.end(), {directory, *index});
  return index.has_value();
}

void check_data(Candidate& candidate, const Vendor& vendor, const FoundFile& library,
                const Gpu& gpu) {
  if (candidate.rejection) return;
  const Version version = library_version(library);
  const Lookup& lookup = row_for(vendor.lookups, version, &Lookup::first);
  // The vendor obeys this even when it is empty, and in a setuid process.
  const char* given = std::getenv(vendor.variable);
  const bool from_variable = given != nullptr;
  if (!from_variable && !lookup.has(kFindsItselfUnderAnyName) &&
      library.path.find(vendor.own_name) == std::string::npos) {
    candidate.rejection = Reason{"no_tensile_data",
                                 text("{} finds its data by its own file name, and '{}' lacks '{}'",
                                      vendor.name, library.path, vendor.own_name),
                                 text("Give it its usual name, or set {}", vendor.variable)};
    return;
  }
  const std::string& arch = gpu.target.processor;
  const std::string base = from_variable ? given : directory_beside(vendor, lookup, library);
  const auto directory_by = [&](const Lookup& release) {
    return from_variable && !release.has(kDescendsFromVariable)
               ? base
               : arch_directory(vendor, release, base, gpu.target);
  };
  // Within a major, only the variable's meaning changes. A file's name may not tell the minor.
  const std::string directory = directory_by(lookup);
  const Lookup& newest = row_for(vendor.lookups, newest_possible(version), &Lookup::first);
  const std::string newer = &newest == &lookup ? directory : directory_by(newest);
  const bool found = adopt_index(candidate, vendor, directory, arch);
  const bool found_if_newer =
      newer == directory ? found : adopt_index(candidate, vendor, newer, arch);
  if (found != found_if_newer) {
    candidate.notes.push_back(
        {"needs_probe",
         text("{} reads '{}' or '{}', by a release that its file name does not tell, and only the "
              "{} has an index for {}",
              vendor.name, directory, newer, found ? "first" : "second", arch),
         text("Leave ROCM_DISPATCH_PROBE on, or set {} to a directory that has the index and no "
              "subdirectory {}",
              vendor.variable, arch)});
  }
  if (found || found_if_newer) return;
  std::set<std::string> others = archs_named_in(base, false);
  others.erase(arch);
  // An earlier wheel has its GPU family in its name, and takes no others.
  const bool takes_device_wheels = parent_of(library.path).ends_with("/_rocm_sdk_libraries/lib");

  candidate.rejection = Reason{
      "no_tensile_data",
      text("{} has no readable Tensile index for {} in '{}'{}; it has data for {}", vendor.name,
           arch, directory, from_variable ? text(" (from {})", vendor.variable) : "",
           others.empty() ? "no other arch" : join({others.begin(), others.end()})),
      takes_device_wheels && !from_variable
          ? text("pip install \"rocm[device-{}]\", from the index that ROCm came from", arch)
          : text("Install a {} built for {}, or {} {} to a directory with its data", vendor.name,
                 arch, from_variable ? "change" : "set", vendor.variable)};
}

/// Distributions patch rocBLAS and HIP to run the code of a generation's first processor on the
/// others. Nothing for any other build or GPU.
std::optional<Gpu> elder_sibling(const FoundFile& rocblas, Gpu gpu) {
  const std::string path = real_path(rocblas.path);
  const auto has = [&](const char* part) { return path.find(part) != std::string::npos; };
  if ((!has("/usr/lib") && !has("/nix/store/")) || has("-packages/")) return std::nullopt;
  constexpr std::pair<std::string_view, const char*> kElders[] = {{"gfx902", "gfx900"},
                                                                  {"gfx909", "gfx900"},
                                                                  {"gfx90c", "gfx900"},
                                                                  {"gfx101", "gfx1010"},
                                                                  {"gfx103", "gfx1030"}};
  for (const auto& [start, elder] : kElders) {
    if (!gpu.target.processor.starts_with(start) || gpu.target.processor == elder) continue;
    gpu.target.processor = elder;
    return gpu;
  }
  return std::nullopt;
}

void check_data_and_code(Candidate& candidate, const FoundFile& rocblas, const Gpu& gpu) {
  check_data(candidate, rocblas_vendor(), rocblas, gpu);
  if (candidate.rejection) return;
  // Small and odd shapes use kernels inside the library. Data borrowed from another build does not
  // supply those.
  candidate.rejection = missing_gpu_code(rocblas.elf->gpu_code(), gpu);
  if (candidate.rejection && rocblas.path != candidate.file.path) {
    candidate.rejection->message = text("{}: {}", rocblas.path, candidate.rejection->message);
  }
}

}  // namespace

void check_rocblas_kernels(Candidate& candidate, const FoundFile& rocblas, const Gpu& gpu) {
  if (candidate.rejection) return;
  check_data_and_code(candidate, rocblas, gpu);
  const std::optional<Gpu> elder = candidate.rejection ? elder_sibling(rocblas, gpu) : std::nullopt;
  if (!elder) return;
  std::optional<Reason> lack = std::exchange(candidate.rejection, std::nullopt);
  check_data_and_code(candidate, rocblas, *elder);
  if (candidate.rejection) {
    candidate.rejection = std::move(lack);
    return;
  }
  // Only Debian's first builds, with this SONAME, are all known to have the patch.
  if (rocblas.elf->soname() == "librocblas.so.0" && debian_directory(rocblas)) return;
  candidate.notes.push_back(
      {"needs_probe",
       text("rocBLAS has no kernels for {}, but a distribution's build may run those for {}",
            gpu.target.processor, elder->target.processor),
       "Leave ROCM_DISPATCH_PROBE on"});
}

void check_hipblaslt_kernels(Candidate& candidate, const Gpu& gpu) {
  check_data(candidate, hipblaslt_vendor(), candidate.file, gpu);
}

}  // namespace rocd::impl::blas
