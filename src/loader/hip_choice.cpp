#include "loader/hip_choice.hpp"

#include <algorithm>

#include "loader/library_names.hpp"
#include "loader/load_checks.hpp"
#include "platform/sysfs.hpp"

namespace rocd::impl {
namespace {

struct EntryPoint {
  bool required;
  const char* name;
};

#define ROCD_ENTRY_POINT(required, result, name, parameters) {required, #name},
constexpr EntryPoint kEntryPoints[] = {ROCD_HIP_FUNCTIONS(ROCD_ENTRY_POINT)};
#undef ROCD_ENTRY_POINT

/// What follows the first `marker`; empty if there is none.
std::string_view after(std::string_view value, std::string_view marker) {
  const std::size_t at = value.find(marker);
  return at == std::string_view::npos ? "" : value.substr(at + marker.size());
}

std::optional<Version> installed_version(const std::string& prefix) {
  const std::string hip = read_small_file(prefix + "/share/hip/version").content;
  const auto field = [&](std::string_view name) {
    return Version::parse(after(hip, name)).value_or(Version()).major;
  };
  if (!hip.empty()) {
    return Version{field("HIP_VERSION_MAJOR="), field("HIP_VERSION_MINOR="),
                   field("HIP_VERSION_PATCH=")};
  }
  // PyTorch's wheels drop the version from file names, and say `hip = '6.2.41133'` here.
  for (const std::string& line : split(read_small_file(prefix + "/version.py").content, '\n')) {
    if (line.starts_with("hip")) return Version::parse(after(line, "'"));
  }
  return std::nullopt;
}

/// The SONAME gives the major for certain. The rest comes from whatever agrees with it.
std::optional<Version> hip_version(const std::string& path, const std::string& soname) {
  const std::string real = real_path(path);
  const auto major = Version::parse(after(soname, ".so."));
  const std::string name = file_name_of(real);
  const std::string_view suffix = after(name, ".so.");
  const auto named = after(suffix, ".").empty() ? std::nullopt : Version::parse(suffix);
  for (const auto& version : {named, installed_version(parent_of(parent_of(real)))}) {
    if (version && (!major || version->major == major->major)) return version;
  }
  return major;
}

std::string rocm_version(const std::string& path) {
  for (const std::string& name : {path, real_path(path)}) {
    const std::string file = read_small_file(parent_of(parent_of(name)) + "/.info/version").content;
    if (!file.empty()) return printable(trim(split(file, '\n').front()));
  }
  return "";
}

/// In search order; within a directory, the newest first.
std::vector<FoundFile> find_runtimes(const Surroundings& surroundings, const Log& log) {
  const Wanted wanted{has_hip_name, [](const ElfFile& elf) { return elf.exports(kHipMarker); }};
  auto files = surroundings.files.find(surroundings.search.locations, wanted, log);
  const auto version = [](const FoundFile& file) {
    return file.elf ? hip_version(file.path, file.elf->soname()) : std::nullopt;
  };
  std::sort(files.begin(), files.end(), [&](const FoundFile& a, const FoundFile& b) {
    if (a.location != b.location) return a.location < b.location;
    return version(a) != version(b) ? version(a) > version(b) : a.path < b.path;
  });
  return files;
}

std::optional<Reason> why_unusable(const Surroundings& surroundings, const FoundFile& file) {
  if (auto reason = unloadable(file)) return reason;
  for (const auto& [required, name] : kEntryPoints) {
    if (!required || file.elf->exports(name)) continue;
    return Reason{"not_hip_runtime", text("it is not a usable HIP runtime: it lacks {}", name),
                  "Install HIP 5 or later"};
  }
  const auto forwards = [] {
    return HipChoice{.problem = Reason{"not_hip_runtime", "it only forwards to a HIP runtime"}};
  };
  return make_plan(surroundings, file, forwards).rejection;
}

Reason no_runtime(const SearchPath& search, const HipChoice& choice) {
  std::vector<std::string> searched;
  for (const SearchLocation& location : search.locations) {
    if (!location.path.empty()) searched.push_back(location.path);
  }
  std::string message = text("no usable HIP runtime (libamdhip64.so) was found in {}",
                             searched.empty() ? "an empty search path" : join(searched));
  for (const auto& [path, reason] : choice.rejected) {
    message += text("; {} was rejected: {}", path, reason.message);
  }
  return {"no_hip_runtime", message,
          "Install ROCm's HIP runtime, or add its directory to ROCM_DISPATCH_LIB_PATH"};
}

}  // namespace

HipChoice make_hip_choice(const Surroundings& surroundings,
                          const std::map<std::string, Reason>& failed, const Log& log) {
  HipChoice choice;
  const auto loaded = surroundings.process.hip_runtimes();
  if (!loaded.empty()) {
    choice.already_loaded = true;
    choice.file = surroundings.files.inspect(loaded[0]->path);
    choice.file->origin = "already loaded";
    if (loaded.size() > 1) choice.problem = two_hip_runtimes(loaded);
  }
  for (const FoundFile& file : find_runtimes(surroundings, log)) {
    std::optional<Reason> rejection = unloadable(file);
    if (const auto failure = failed.find(file.path); failure != failed.end()) {
      rejection = failure->second;
    }
    if (!rejection && !choice.file) rejection = why_unusable(surroundings, file);
    if (!rejection && (!choice.file || same_file(file.path, choice.file->path))) {
      choice.file = file;
      continue;
    }
    if (!rejection) {
      rejection = Reason{"second_hip_runtime",
                         text("a process gets one HIP runtime, and {} {}", choice.file->path,
                              choice.already_loaded ? "is already loaded" : "comes first"),
                         choice.already_loaded ? "" : "Put it first in ROCM_DISPATCH_LIB_PATH"};
    }
    choice.rejected.emplace_back(file.path, *rejection);
  }
  if (!choice.file) {
    choice.problem = no_runtime(surroundings.search, choice);
    return choice;
  }
  choice.version = hip_version(
      choice.file->path, loaded.empty() ? choice.file->elf->soname() : loaded[0]->dynamic.soname);
  choice.rocm_version = rocm_version(choice.file->path);
  return choice;
}

}  // namespace rocd::impl
