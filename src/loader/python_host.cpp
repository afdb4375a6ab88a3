#include "loader/python_host.hpp"

#include <sys/auxv.h>

#include <algorithm>
#include <cerrno>

#include "loader/files.hpp"
#include "loader/linker_path.hpp"
#include "loader/own_location.hpp"
#include "platform/sysfs.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

using Paths = std::vector<std::string>;

constexpr const char* kSiteFolders[] = {
    "lib/python3*/site-packages", "lib64/python3*/site-packages",
    "local/lib/python3*/dist-packages", "local/lib*/python3*/site-packages",
    "lib/python3*/dist-packages"};

std::string variable(const char* name) { return environment_variable(name).value_or(""); }

/// Of a pyvenv.cfg; empty if it has none.
std::string setting(const std::string& config, std::string_view key) {
  for (const std::string_view line : split(config, '\n')) {
    const std::size_t equals = line.find('=');
    if (equals != line.npos && lower_case(trim(line.substr(0, equals))) == key) {
      return std::string(trim(line.substr(equals + 1)));
    }
  }
  return "";
}

/// Such as "python3.12": the running Python's, if it is of this prefix, and else those of `sites`.
Paths versions_of(const std::string& prefix, const Paths& sites) {
  const std::string program = file_name_of(program_path());
  if (program.starts_with("python3.") && python_prefix() == prefix) return {program};
  Paths versions;
  for (const std::string& site : sites) versions.push_back(file_name_of(parent_of(site)));
  return versions;
}

/// Where `pip install --user` puts packages.
Paths user_sites(const Paths& versions) {
  if (!variable("PYTHONNOUSERSITE").empty()) return {};
  std::string base = variable("PYTHONUSERBASE");
  if (base.empty()) base = variable("HOME") + "/.local";
  Paths sites;
  for (const std::string& version : versions) {
    const auto site = absolute_entry(text("{}/lib/{}/site-packages", base, version));
    if (site) sites.push_back(*site);
  }
  return sites;
}

void add_sites(Paths& sites, const Paths& more) {
  for (const std::string& site : more) {
    sites.push_back(site);
    for (const std::string& name : list_directory(site)) {
      if (!name.ends_with(".pth") || name.starts_with('.')) continue;
      for (const std::string& line :
           split(read_small_file(text("{}/{}", site, name)).content, '\n')) {
        // A comment, or code, names no folder that exists.
        const std::string_view entry = trim(line);
        if (entry.empty()) continue;
        const std::string path =
            entry.starts_with('/') ? std::string(entry) : text("{}/{}", site, entry);
        if (is_directory(path)) sites.push_back(path);
      }
    }
  }
}

}  // namespace

std::optional<std::string> python_prefix() {
  const std::string program = program_path();
  if (getauxval(AT_SECURE) != 0 || !file_name_of(program).starts_with("python")) return {};
  // A virtual environment's interpreter is a link to the system's, so the name that it was started
  // by comes first.
  const auto* executed = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  for (const char* name : {static_cast<const char*>(program_invocation_name), executed}) {
    if (name == nullptr || parent_of(name).empty() || !same_file(name, program)) continue;
    return parent_of(real_path(parent_of(name)));
  }
  return parent_of(parent_of(program));
}

std::vector<std::string> python_sites(const std::string& prefix) {
  const SmallFile config = read_small_file(prefix + "/pyvenv.cfg");
  const bool is_virtual = !config.content.empty();
  const Paths own = matching_paths(prefix, kSiteFolders);
  Paths sites;
  if (is_virtual) {
    add_sites(sites, own);
    if (lower_case(setting(config.content, "include-system-site-packages")) != "true") return sites;
  }
  const Paths versions = versions_of(prefix, own);
  add_sites(sites, user_sites(versions));
  if (!is_virtual) {
    add_sites(sites, own);
  } else if (const auto home = absolute_entry(setting(config.content, "home"))) {
    // One prefix, such as /usr, may have several Pythons.
    Paths base = matching_paths(parent_of(*home), kSiteFolders);
    std::erase_if(base, [&](const std::string& site) {
      const std::string version = file_name_of(parent_of(site));
      return version != "python3" && std::ranges::count(versions, version) == 0;
    });
    add_sites(sites, base);
  }
  return sites;
}

}  // namespace rocd::impl
