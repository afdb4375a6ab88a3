#include "provision/program/command.hpp"

#include <map>
#include <set>
#include <utility>

#include "provision/console.hpp"
#include "provision/documents.hpp"
#include "provision/this_machine.hpp"

namespace rocd::impl::provision {
namespace {

/// Whether `typed` is COMPONENT or COMPONENT=VERSION, in any spelling that a fetch takes.
bool names_release(const std::string& typed, const std::string& name, const std::string& version) {
  const std::string word = lower_case(trim(typed));
  return word == name || word == text("{}={}", name, version) ||
         word == text("{}=={}", name, version);
}

/// `name` is an entry's, or names its release.
bool is_named(const Entry& entry, const std::string& name) {
  if (entry.name == name) return true;
  return entry.manifest &&
         names_release(name, entry.manifest->package.name, entry.manifest->package.version);
}

/// All of them, if there are no names.
std::vector<Entry> named_entries(const Store& store, const Names& names, bool must_exist) {
  std::vector<Entry> entries = store.entries();
  for (const std::string& name : must_exist ? names : Names()) {
    if (std::ranges::any_of(entries, [&](auto& entry) { return is_named(entry, name); })) continue;
    give_up("{} holds no {}; see --list", store.path(), name);
  }
  std::erase_if(entries, [&](const Entry& entry) {
    return !names.empty() &&
           std::ranges::none_of(names, [&](auto& n) { return is_named(entry, n); });
  });
  return entries;
}

Outcomes examine(const Store& store, const Options& options) {
  Outcomes outcomes;
  // A lock file that lacks a component that was named would be wrong.
  const bool must_exist = options.verify || !options.lock_to_write.empty();
  for (const Entry& entry : named_entries(store, options.request.components, must_exist)) {
    Outcome& outcome = outcomes.emplace_back(outcome_of(entry, State::kPresent));
    outcome.damage = find_damage(entry, options.verify ? Scrutiny::kContents : Scrutiny::kSizes);
    if (!outcome.damage.empty()) outcome.state = State::kDamaged;
  }
  return outcomes;
}

/// All of them, if there are no names.
Catalogue named_releases(const Store& store, const Request& request) {
  Catalogue catalogue = read_catalogue(request.catalogue);
  const Names& names = request.components;
  const auto is_release = [](const Release& release, const std::string& name) {
    return names_release(name, release.name, release.version);
  };
  for (const std::string& name : names) {
    if (std::ranges::any_of(catalogue, [&](auto& r) { return is_release(r, name); })) continue;
    if (!named_entries(store, {name}, /*must_exist=*/false).empty()) continue;
    reject("neither the store nor the catalogue has \"{}\"; --list alone shows both", name);
  }
  std::erase_if(catalogue, [&](const Release& release) {
    return !names.empty() &&
           std::ranges::none_of(names, [&](auto& n) { return is_release(release, n); });
  });
  return catalogue;
}

Outcomes remove_entries(const Store& store, const Options& options) {
  const Names& names = options.request.components;
  if (names.empty()) reject("--remove needs the name of a component or an entry; see --list");
  std::optional<StoreWriter> writer;
  if (!options.install.dry_run) writer.emplace(store);
  Outcomes outcomes;
  for (const Entry& entry : named_entries(store, names, /*must_exist=*/true)) {
    if (writer) writer->remove(entry.name);
    outcomes.push_back(outcome_of(entry, writer ? State::kRemoved : State::kUnwanted));
  }
  return outcomes;
}

/// Of the store as it is now, or as it would be after a dry run.
void write_lock(const std::string& path, Outcomes outcomes) {
  std::erase_if(outcomes, [](const Outcome& outcome) {
    return outcome.state == State::kUnwanted || outcome.state == State::kRemoved;
  });
  std::ranges::sort(outcomes, {}, &Outcome::entry);
  std::vector<Package> packages;
  for (const Outcome& outcome : outcomes) {
    if (outcome.package.archives.empty()) {
      give_up("cannot write {}: the entry {} has no manifest", path, outcome.entry);
    }
    if (!outcome.package.is_pinned()) {
      reject("cannot write {}: {} has no pin until it is fetched; pass --sha256", path,
             outcome.package.name);
    }
    packages.push_back(outcome.package);
  }
  write_file(path, lock_file_text(packages));
}

/// Tells now what would otherwise show only as a slower provider later.
void warn_if_unusable(const std::string& folder, const std::string& name, ThisMachine& machine) {
  std::set<std::string> served;
  std::vector<Verdict> verdicts = machine.verdicts(name);
  std::erase_if(verdicts,
                [&](const Verdict& verdict) { return !verdict.path.starts_with(folder); });
  for (const Verdict& verdict : verdicts) {
    if (verdict.problem.empty()) served.insert(verdict.arch);
  }
  for (const Verdict& verdict : verdicts) {
    if (served.contains(verdict.arch)) continue;
    warn(text("{} cannot serve {} yet: {}", verdict.path, verdict.arch, verdict.problem));
  }
  if (name != "rocm") return;
  const HipChoice hip = machine.hip();
  for (const auto& [path, reason] : hip.rejected) {
    if (!path.starts_with(folder)) continue;
    const bool is_outranked = reason.code == "second_hip_runtime";
    warn(text("{} is not used: {}{}", path, reason.message,
              is_outranked ? ". ROCM_DISPATCH_HERMETIC=1 searches the store alone" : ""));
  }
}

void review(const Report& report, const Options& options, const Settings& settings) {
  std::optional<ThisMachine> machine;
  std::map<std::string, Names> others;
  for (const Outcome& other : report.outcomes) {
    if (other.state == State::kOther) others[other.package.name].push_back(other.entry);
  }
  for (const Outcome& added : report.outcomes) {
    if (added.state != State::kInstalled) continue;
    for (const std::string& other : std::exchange(others[added.package.name], {})) {
      warn(text("the store also holds {0}, which may be chosen instead; --remove {0}", other));
    }
    // A store elsewhere, such as a bundle's, will not be searched as this process would search it.
    if (!options.request.is_for_this_machine() || !options.home.empty()) continue;
    if (!machine) machine.emplace(settings);
    const std::string folder = text("{}/{}/", report.store, added.entry);
    warn_if_unusable(folder, added.package.name, *machine);
  }
}

void fetch(const Store& store, const Options& options, const Settings& settings, Report& report) {
  const Resolution resolution = options.install.locked
                                    ? Resolution{read_lock_file(options.lock_to_read)}
                                    : resolve(options.request, settings);
  report.preinstalled = resolution.preinstalled;
  for (const Preinstalled& copy : resolution.preinstalled) {
    if (options.lock_to_write.empty()) break;
    warn(text("{} cannot record the preinstalled {}; --ignore-preinstalled fetches one",
              options.lock_to_write, copy.name));
  }
  report.outcomes = install(store, resolution.packages, options.install);
  review(report, options, settings);
}

}  // namespace

Report run(const Options& options) {
  rocd_context_options context = {.struct_size = sizeof(context)};
  if (!options.home.empty()) context.home = options.home.c_str();
  const Settings settings = read_settings(context);
  for (const Reason& warning : settings.warnings) warn(sentence(warning));

  const Store store(settings.home);
  Report report{store.path()};
  if (options.remove) {
    report.outcomes = remove_entries(store, options);
  } else if (options.list || options.verify) {
    report.outcomes = examine(store, options);
    if (options.list) report.available = named_releases(store, options.request);
  } else {
    fetch(store, options, settings, report);
  }
  if (!options.lock_to_write.empty()) write_lock(options.lock_to_write, report.outcomes);
  std::erase_if(report.outcomes, [](const Outcome& o) { return o.state == State::kOther; });
  return report;
}

}  // namespace rocd::impl::provision
