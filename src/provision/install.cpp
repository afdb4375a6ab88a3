#include "provision/install.hpp"

#include <filesystem>

#include "provision/documents.hpp"
#include "provision/failure.hpp"
#include "provision/unpack.hpp"

namespace rocd::impl::provision {
namespace {

using Outcomes = std::vector<Outcome>;

/// Unless the store is to be exact, an entry with images for more GPUs will do.
bool serves(const Entry& entry, const Package& package, bool exact) {
  if (package.is_pinned() && entry.name == package.entry_name()) return true;
  if (!entry.manifest || !entry.manifest->package.includes(package)) return false;
  return !exact || !package.is_pinned();
}

Outcome look_up(const Package& package, const std::vector<Entry>& entries,
                const InstallOptions& options) {
  Outcome outcome{State::kWanted, package.is_pinned() ? package.entry_name() : "", package};
  for (const Entry& entry : entries) {
    if (!serves(entry, package, options.locked || options.prune)) continue;
    auto damage = find_damage(entry, options.locked ? Scrutiny::kContents : Scrutiny::kSizes);
    if (damage.empty()) return {State::kPresent, entry.name, entry.manifest->package};
    // A download that was accepted once is the pin from then on.
    const Package& pinned = entry.name == outcome.entry ? package : entry.manifest->package;
    outcome = {State::kWanted, pinned.entry_name(), pinned, std::move(damage)};
  }
  return outcome;
}

Outcomes survey(const Store& store, const std::vector<Package>& packages,
                const InstallOptions& options) {
  const std::vector<Entry> entries = store.entries();
  Outcomes outcomes;
  for (const Package& package : packages) outcomes.push_back(look_up(package, entries, options));
  for (const Entry& entry : entries) {
    if (std::ranges::count(outcomes, entry.name, &Outcome::entry) != 0) continue;
    if ((options.locked || options.prune) && !entry.manifest) {
      give_up("{} is in the store, but fetch did not put it there, or it is damaged; --remove {}",
              entry.path, entry.name);
    }
    if (options.locked && !options.prune) {
      give_up("the store holds {}, which the lock file does not; --prune removes it", entry.name);
    }
    outcomes.push_back({options.prune ? State::kUnwanted : State::kOther, entry.name,
                        entry.manifest ? entry.manifest->package : Package()});
  }
  return outcomes;
}

bool is_pending(const Outcome& outcome) {
  return outcome.state == State::kWanted || outcome.state == State::kUnwanted;
}

void require_pins(const Outcomes& outcomes) {
  for (const Outcome& outcome : outcomes) {
    for (const Archive& archive : outcome.package.archives) {
      if (!archive.sha256.empty()) continue;
      refuse("no SHA-256 is known for {}; pass --sha256, or --trust-first-download", archive.url);
    }
  }
}

/// What is downloaded outlives a failure, so that the next run goes on from it.
class Downloads {
 public:
  explicit Downloads(std::string folder) : folder_(std::move(folder)) { make_directories(folder_); }

  ~Downloads() {
    std::error_code ignored;
    for (const std::string& name : directory_entries(folder_)) {
      const std::string path = text("{}/{}", folder_, name);
      const bool is_spent = succeeded_ && std::ranges::count(used_, path) != 0;
      if (is_spent || std::filesystem::is_empty(path, ignored))
        std::filesystem::remove(path, ignored);
    }
    std::filesystem::remove(folder_, ignored);
  }

  std::string get(Archive& archive, const InstallOptions& options, Console& console) {
    const bool pinned = !archive.sha256.empty();
    used_.push_back(download(archive, folder_, options.limits.bytes, options.network, console));
    if (!pinned) {
      console.warn(
          text("{} is accepted unverified; its SHA-256 is {}", archive.url, archive.sha256));
    }
    return used_.back();
  }

  void succeed() { succeeded_ = true; }

 private:
  std::string folder_;
  std::vector<std::string> used_;
  bool succeeded_ = false;
};

void assemble(Package& package, const std::string& folder, Downloads& downloads,
              const InstallOptions& options, Console& console) {
  Tree tree(folder, options.limits);
  for (Archive& archive : package.archives) {
    unpack(archive, downloads.get(archive, options, console), tree);
  }
  replace_file(text("{}/{}", folder, kManifestName), manifest_text({package, tree.files()}));
}

void carry_out(Outcomes& outcomes, StoreWriter& writer, Downloads& downloads,
               const InstallOptions& options, Console& console) {
  std::vector<std::pair<std::string, std::string>> staged;
  for (Outcome& outcome : outcomes) {
    if (outcome.state != State::kWanted) continue;
    if (!outcome.damage.empty()) {
      console.warn(text("replacing {}, as {}", outcome.entry, outcome.damage.front()));
    }
    const std::string folder = writer.stage();
    assemble(outcome.package, folder, downloads, options, console);
    outcome = {State::kInstalled, outcome.package.entry_name(), outcome.package};
    staged.emplace_back(folder, outcome.entry);
  }

  // An unpinned download may prove to be what the store had from another address.
  std::erase_if(outcomes, [&](const Outcome& outcome) {
    const auto is_it = [&](const auto& folder) { return folder.second == outcome.entry; };
    return outcome.state != State::kInstalled && std::ranges::any_of(staged, is_it);
  });
  std::vector<std::string> unwanted;
  for (Outcome& outcome : outcomes) {
    if (outcome.state != State::kUnwanted) continue;
    unwanted.push_back(outcome.entry);
    outcome.state = State::kRemoved;
  }
  writer.publish(staged, unwanted);
  downloads.succeed();
}

}  // namespace

Outcomes install(const Store& store, const std::vector<Package>& packages,
                 const InstallOptions& options, Console& console) {
  Outcomes outcomes = survey(store, packages, options);
  if (options.dry_run || std::ranges::none_of(outcomes, is_pending)) return outcomes;
  if (!options.trust_first_download) require_pins(outcomes);

  StoreWriter writer(store, console);
  // Whoever held the lock may have done the work, or undone some.
  outcomes = survey(store, packages, options);
  if (std::ranges::none_of(outcomes, is_pending)) return outcomes;
  if (!options.trust_first_download) require_pins(outcomes);
  Downloads downloads(store.downloads());
  carry_out(outcomes, writer, downloads, options, console);
  return outcomes;
}

}  // namespace rocd::impl::provision
