#include "provision/request.hpp"

#include "loader/files.hpp"
#include "platform/arch.hpp"
#include "provision/console.hpp"
#include "provision/documents.hpp"
#include "provision/sha256.hpp"
#include "provision/this_machine.hpp"

namespace rocd::impl::provision {
namespace {

constexpr std::string_view kRocm = "rocm";
constexpr const char* kDefaultComponents[] = {"aotriton", "bitsandbytes"};
constexpr std::pair<std::string_view, const char*> kPrefixVariables[] = {
    {"aotriton", "AOTRITON_INSTALLED_PREFIX"}, {"magma", "MAGMA_HOME"}};

struct Component {
  std::string name;
  std::string version;
  bool is_default = false;
};

void add_component(std::vector<Component>& components, Component component) {
  const auto same = std::ranges::find(components, component.name, &Component::name);
  if (same == components.end()) {
    // ROCm goes first, since it decides the HIP version for the others.
    const auto place = component.name == kRocm ? components.begin() : components.end();
    components.insert(place, std::move(component));
  } else if (same->version.empty()) {
    same->version = component.version;
  } else if (!component.version.empty() && same->version != component.version) {
    reject("{} is asked for as {} and as {}", same->name, same->version, component.version);
  }
}

std::vector<Component> read_components(const Request& request) {
  std::vector<Component> components;
  for (const std::string& typed : request.components) {
    const std::size_t equals = typed.find('=');
    Component component{parse_name(typed.substr(0, equals), "a component's name")};
    if (equals != typed.npos) {
      const std::size_t start = equals + (typed[equals + 1] == '=' ? 2 : 1);
      component.version = parse_version(typed.substr(start), "the version of " + component.name);
    }
    add_component(components, std::move(component));
  }
  if (!request.rocm_version.empty()) {
    add_component(components,
                  {std::string(kRocm), parse_version(request.rocm_version, "--rocm-version")});
  }
  if (!components.empty()) return components;
  for (const char* name : kDefaultComponents) components.push_back({name, "", true});
  return components;
}

/// Takes the lists of PYTORCH_ROCM_ARCH and GPU_TARGETS as they are.
std::vector<std::string> read_archs(const std::vector<std::string>& typed) {
  std::string list = lower_case(join(typed, ","));
  std::ranges::replace_if(list, [](char letter) { return letter == ';' || letter == ' '; }, ',');
  std::vector<std::string> archs;
  for (const std::string& id : split(list, ',')) {
    if (id.empty()) continue;
    const std::string processor = id.substr(0, id.find(':'));
    if (!GfxVersion::of_processor(processor))
      reject("--arch has \"{}\"; an arch is like gfx942", id);
    if (std::ranges::count(archs, processor) == 0) archs.push_back(processor);
  }
  return archs;
}

/// "Ubuntu 22.04", "ubuntu22.04" and "22.04" are all ubuntu_22.04.
std::string read_os(const std::string& typed) {
  std::string os = lower_case(trim(typed));
  const std::size_t digit = os.find_first_of("0123456789");
  if (digit == os.npos) return os;
  std::string name = os.substr(0, digit);
  name.erase(name.find_last_not_of("_-: ") + 1);
  return text("{}_{}", name.empty() ? "ubuntu" : name, os.substr(digit));
}

Target read_target(const Request& request, ThisMachine& machine) {
  Target target = machine.target();
  if (!request.cpu.empty()) target.cpu = lower_case(request.cpu);
  if (!request.os.empty()) target.os = read_os(request.os);
  if (!request.archs.empty()) target.archs = read_archs(request.archs);
  if (request.hip_version.empty()) return target;
  target.hip = Version::parse(request.hip_version);
  if (!target.hip || request.hip_version.find('.') == std::string::npos) {
    reject("--hip-version is \"{}\"; it must be like 6.4", request.hip_version);
  }
  target.is_hip_stated = true;
  return target;
}

/// The copy that a prefix variable names, if it serves every GPU that `package` would.
std::optional<std::string> find_preinstalled(const std::string& name, ThisMachine& machine,
                                             const std::vector<std::string>& archs) {
  const auto* row = std::ranges::find(kPrefixVariables, name, [](auto& r) { return r.first; });
  if (row == std::end(kPrefixVariables)) return std::nullopt;
  const std::string prefix(trim(environment_variable(row->second).value_or("")));
  if (prefix.empty()) return std::nullopt;

  std::vector<Verdict> verdicts = machine.verdicts(name);
  std::erase_if(verdicts, [&](const Verdict& verdict) {
    const std::string folder = real_path(parent_of(verdict.path)) + "/";
    return !folder.starts_with(real_path(prefix) + "/") && !same_file(verdict.path, prefix);
  });
  std::string path;
  std::string problem = "the search finds no such library there";
  for (const std::string& arch : archs) {
    path.clear();
    for (const Verdict& verdict : verdicts) {
      if (verdict.arch != arch) continue;
      if (verdict.problem.empty()) path = verdict.path;
      problem = text("{}: {}", verdict.path, verdict.problem);
    }
    if (path.empty()) break;
  }
  if (!path.empty()) return path;
  warn(text("{} is {}, but that copy cannot serve: {}", row->second, prefix, problem));
  return std::nullopt;
}

Package package_from_urls(const Request& request) {
  const std::vector<Component> components = read_components(request);
  if (components.size() != 1) reject("--url needs the name of one component");
  const Component& component = components.front();
  Package package{component.name, component.version.empty() ? "local" : component.version};
  for (const std::string& typed : request.urls) {
    const std::string url = parse_url_or_path(typed, "--url");
    package.archives.push_back({.url = url, .format = parse_format("", url, "--url")});
  }
  return package;
}

/// A GPU that no download would serve is no reason to pass over a preinstalled copy.
Names archs_to_serve(const std::string& name, const Names& present, const Catalogue& catalogue) {
  Names archs = present;
  std::erase_if(archs, [&](const std::string& arch) {
    return std::ranges::none_of(catalogue, [&](const Release& release) {
      return release.name == name && std::ranges::count(release.archs(), arch) != 0;
    });
  });
  return archs.empty() ? present : archs;
}

Resolution resolve_by_catalogue(const Request& request, const Settings& settings) {
  ThisMachine machine(settings);
  const Catalogue catalogue = read_catalogue(request.catalogue);
  Target target = read_target(request, machine);
  bool may_use_preinstalled = request.is_for_this_machine() && !request.ignore_preinstalled;
  Resolution result;
  Names lacks;
  for (const auto& [name, version, is_default] : read_components(request)) {
    try {
      if (may_use_preinstalled && version.empty()) {
        const Names archs = archs_to_serve(name, target.archs, catalogue);
        if (const auto path = find_preinstalled(name, machine, archs)) {
          result.preinstalled.push_back({name, *path});
          continue;
        }
      }
      const auto [release, package, warnings] = select(catalogue, name, version, target);
      for (const std::string& warning : warnings) warn(warning);
      if (!release->note.empty()) say(release->note);
      if (release->provides_hip) {
        may_use_preinstalled = false;
        target.hip = release->provides_hip;
      }
      result.packages.push_back(package);
    } catch (const Error& error) {
      if (!is_default || error.status() != ROCD_UNSUPPORTED) throw;
      lacks.emplace_back(error.what());
    }
  }
  if (result.packages.empty() && result.preinstalled.empty()) give_up("{}", join(lacks, ". "));
  for (const std::string& lack : lacks) warn(lack);
  return result;
}

void apply_hashes(const std::vector<std::string>& hashes, Resolution& resolution) {
  std::vector<Archive*> unpinned;
  for (Package& package : resolution.packages) {
    for (Archive& archive : package.archives) {
      if (archive.sha256.empty()) unpinned.push_back(&archive);
    }
  }
  if (hashes.empty() || (unpinned.empty() && !resolution.preinstalled.empty())) return;
  if (hashes.size() != unpinned.size()) {
    reject("--sha256 goes once with each archive that has no pin: {} given, {} needed",
           hashes.size(), unpinned.size());
  }
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    unpinned[i]->sha256 = parse_sha256(hashes[i], "--sha256");
  }
}

}  // namespace

Resolution resolve(const Request& request, const Settings& settings) {
  Resolution resolution = request.urls.empty() ? resolve_by_catalogue(request, settings)
                                               : Resolution{{package_from_urls(request)}};
  apply_hashes(request.hashes, resolution);
  return resolution;
}

}  // namespace rocd::impl::provision
