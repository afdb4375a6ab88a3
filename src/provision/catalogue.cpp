#include "provision/catalogue.hpp"

#include <algorithm>

#include "provision/console.hpp"

namespace rocd::impl::provision {
namespace {

using Releases = std::vector<const Release*>;

std::string two_fields(const Version& hip) { return text("{}.{}", hip.major, hip.minor); }

template <class Value>
bool has(const std::vector<Value>& list, const Value& value) {
  return std::ranges::find(list, value) != list.end();
}

void add_once(Names& names, const std::string& name) {
  if (!has(names, name)) names.push_back(name);
}

/// Keeps the releases whose `field` is `wanted` or empty, and says what there is if none is left.
void narrow(Releases& releases, std::string Release::* field, const std::string& wanted,
            const std::string& lack, const char* option) {
  Names known;
  for (const Release* release : releases) add_once(known, release->*field);
  std::erase_if(releases, [&](auto* r) { return !(r->*field).empty() && r->*field != wanted; });
  if (releases.empty()) fail(ROCD_UNSUPPORTED, "{}; {} can be {}", lack, option, join(known));
}

void narrow_to_provided_hip(Releases& releases, const Version& hip, const std::string& label) {
  Names known;
  std::erase_if(releases, [&](const Release* release) {
    if (!release->provides_hip) return false;
    add_once(known, two_fields(*release->provides_hip));
    return two_fields(*release->provides_hip) != two_fields(hip);
  });
  if (!releases.empty()) return;
  fail(ROCD_UNSUPPORTED, "--hip-version is {}, but {} provides HIP {}", two_fields(hip), label,
       join(known));
}

struct Build {
  const Release* release = nullptr;
  std::optional<Version> hip;
};

/// The newest build for HIP's major that is not newer than HIP.
Build choose_build(const Releases& releases, const std::optional<Version>& hip,
                   const std::string& label) {
  if (releases.front()->hip_versions().empty()) return {releases.front()};
  if (!hip) {
    fail(ROCD_UNSUPPORTED,
         "{} is built per HIP version, and no HIP runtime was found; pass --hip-version, or fetch "
         "rocm with it",
         label);
  }
  Build best;
  std::vector<Version> known;
  for (const Release* release : releases) {
    for (const Release::Part& part : release->parts) {
      for (const Version& built : part.hip) {
        known.push_back(built);
        if (built.major == hip->major && built <= *hip && built > best.hip) best = {release, built};
      }
    }
  }
  if (best.release != nullptr) return best;
  std::sort(known.begin(), known.end());
  Names names;
  for (const Version& built : known) add_once(names, two_fields(built));
  fail(ROCD_UNSUPPORTED, "no build of {} is known for HIP {}; there are builds for HIP {}", label,
       two_fields(*hip), join(names));
}

void check_archs(Selection& selection, const Names& archs) {
  const Names served = selection.release->archs();
  const std::string label = text("{} {}", selection.package.name, selection.package.version);
  if (archs.empty() && !served.empty()) {
    fail(ROCD_UNSUPPORTED, "{} is fetched per GPU, and none was found; --arch can be {}", label,
         join(served));
  }
  Names lacking = archs;
  std::erase_if(lacking, [&](const std::string& arch) {
    return served.empty() ? !has(selection.release->lacks_archs, arch) : has(served, arch);
  });
  if (lacking.empty()) return;
  const std::string message =
      text("{} has no kernels for {}; {}", label, join(lacking),
           served.empty() ? "a later release has" : "it has them for " + join(served));
  if (lacking.size() == archs.size()) fail(ROCD_UNSUPPORTED, "{}", message);
  selection.warnings.push_back(message);
}

}  // namespace

Names Release::hip_versions() const {
  Names names;
  for (const Part& part : parts) {
    for (const Version& hip : part.hip) add_once(names, two_fields(hip));
  }
  return names;
}

Names Release::archs() const {
  Names names;
  for (const Part& part : parts) {
    for (const std::string& arch : part.archs) add_once(names, arch);
  }
  return names;
}

Selection select(const Catalogue& catalogue, const std::string& name, const std::string& version,
                 const Target& target) {
  Releases releases;
  Names names;
  for (const Release& release : catalogue) {
    add_once(names, release.name);
    if (release.name == name) releases.push_back(&release);
  }
  if (releases.empty()) reject("the catalogue has no \"{}\"; it has {}", name, join(names));

  const std::string label = version.empty() ? name : text("{} {}", name, version);
  const auto lack = [&](const std::string& machine) {
    return text("no build of {} is known for {}", label, machine.empty() ? "this system" : machine);
  };
  if (!version.empty()) {
    narrow(releases, &Release::version, version, text("{} is not known", label), "its version");
  }
  narrow(releases, &Release::cpu, target.cpu, lack(target.cpu), "--cpu");
  narrow(releases, &Release::os, target.os, lack(target.os), "--os");
  if (target.is_hip_stated) narrow_to_provided_hip(releases, *target.hip, label);

  const Build build = choose_build(releases, target.hip, label);
  Selection selection{build.release, {name, build.release->version}};
  if (build.hip && build.hip->minor != target.hip->minor) {
    selection.warnings.push_back(text("no build of {} is known for HIP {}; taking that for HIP {}",
                                      label, two_fields(*target.hip), two_fields(*build.hip)));
  }
  check_archs(selection, target.archs);
  const auto is_present = [&](const std::string& arch) { return has(target.archs, arch); };
  for (const Release::Part& part : build.release->parts) {
    if (!part.hip.empty() && !has(part.hip, *build.hip)) continue;
    if (!part.archs.empty() && std::ranges::none_of(part.archs, is_present)) continue;
    selection.package.archives.push_back(part.archive);
  }
  return selection;
}

}  // namespace rocd::impl::provision
