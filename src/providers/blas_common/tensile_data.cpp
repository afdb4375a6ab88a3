#include "providers/blas_common/tensile_data.hpp"

#include <unistd.h>

#include <cstdlib>
#include <set>
#include <string>
#include <vector>

#include "loader/files.hpp"
#include "providers/blas_common/library_file.hpp"

namespace rocd::impl::blas {
namespace {

struct Directory {
  const char* path;
  Version since = {};  ///< Older releases do not look there.
};

struct Lookup {
  const char* vendor;
  const char* variable;
  const char* own_name;  ///< It finds its own directory by looking for this in the loaded paths.
  /// Relative to the library. The first that exists is taken, else the last.
  std::vector<Directory> directories;
  std::vector<const char*> extensions;
};

const Lookup& rocblas_lookup() {
  static const Lookup lookup{"rocBLAS",
                             "ROCBLAS_TENSILE_LIBPATH",
                             "rocblas.",
                             {{"../../Tensile/library"},
                              {"library"},
                              {"../rocblas/library", {4}},
                              {"../Tensile/library", {5}},
                              {"rocblas/library"}},
                             {".dat", ".yaml"}};
  return lookup;
}

const Lookup& hipblaslt_lookup() {
  static const Lookup lookup{"hipBLASLt",
                             "HIPBLASLT_TENSILE_LIBPATH",
                             "libhipblaslt",
                             {{"../Tensile/library"}, {"hipblaslt/library"}},
                             {".dat", ".dat.zlib"}};
  return lookup;
}

bool readable(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

std::string base_directory(const Lookup& lookup, const FoundFile& library) {
  // The vendor obeys this even when it is empty, and in a setuid process.
  if (const char* given = std::getenv(lookup.variable)) return given;
  const std::string beside = parent_of(library.path) + "/";
  const Version version = library_version(library);
  for (const auto& [path, since] : lookup.directories) {
    if (version >= since && readable(beside + path)) return beside + path;
  }
  return beside + lookup.directories.back().path;
}

std::string arch_directory(const std::string& base, const TargetId& target) {
  const std::string plain = text("{}/{}", base, target.processor);
  std::string by_mode = plain + (target.xnack == TargetFeature::kOn ? "-xnack+" : "-xnack-");
  if (target.xnack != TargetFeature::kAny && readable(by_mode)) return by_mode;
  return readable(plain) ? plain : base;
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

std::optional<std::string> find_index(const Lookup& lookup, const std::string& directory,
                                      const std::string& arch) {
  for (const std::string& suffix : {"_lazy_" + arch, "_" + arch, std::string()}) {
    for (const char* extension : lookup.extensions) {
      std::string path = text("{}/TensileLibrary{}{}", directory, suffix, extension);
      if (!readable(path) || is_directory(path)) continue;
      // An index for all archs does not say which they are.
      if (!suffix.empty() || archs_named_in(directory, true).contains(arch)) return path;
    }
  }
  return std::nullopt;
}

void check_data(Candidate& candidate, const Lookup& lookup, const FoundFile& library,
                const Gpu& gpu) {
  if (candidate.rejection) return;
  const bool from_variable = std::getenv(lookup.variable) != nullptr;
  if (!from_variable && library.path.find(lookup.own_name) == std::string::npos) {
    candidate.rejection = Reason{"no_tensile_data",
                                 text("{} finds its data by its own file name, and '{}' lacks '{}'",
                                      lookup.vendor, library.path, lookup.own_name),
                                 text("Give it its usual name, or set {}", lookup.variable)};
    return;
  }
  const std::string& arch = gpu.target.processor;
  const std::string base = base_directory(lookup, library);
  const std::string directory = arch_directory(base, gpu.target);
  if (const auto index = find_index(lookup, directory, arch)) {
    candidate.companions.push_back(directory);
    candidate.companions.push_back(*index);
    return;
  }
  std::set<std::string> others = archs_named_in(base, false);
  others.erase(arch);

  candidate.rejection = Reason{
      "no_tensile_data",
      text("{} has no readable Tensile index for {} in '{}'{}; it has data for {}", lookup.vendor,
           arch, directory, from_variable ? text(" (from {})", lookup.variable) : "",
           others.empty() ? "no other arch" : join({others.begin(), others.end()})),
      text("Install a {} built for {}, or {} {} to a directory with its data", lookup.vendor, arch,
           from_variable ? "change" : "set", lookup.variable)};
}

}  // namespace

void check_rocblas_kernels(Candidate& candidate, const FoundFile& rocblas, const Gpu& gpu) {
  check_data(candidate, rocblas_lookup(), rocblas, gpu);
  if (candidate.rejection) return;
  // Small and odd shapes use kernels inside the library. Data borrowed from another build does not
  // supply those.
  candidate.rejection = missing_gpu_code(rocblas.elf->gpu_code(), gpu);
  if (candidate.rejection && rocblas.path != candidate.file.path) {
    candidate.rejection->message = text("{}: {}", rocblas.path, candidate.rejection->message);
  }
}

void check_hipblaslt_kernels(Candidate& candidate, const Gpu& gpu) {
  check_data(candidate, hipblaslt_lookup(), candidate.file, gpu);
}

}  // namespace rocd::impl::blas
