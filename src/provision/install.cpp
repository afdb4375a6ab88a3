#include "provision/install.hpp"

#include <filesystem>
#include <set>
#include <span>

#include "platform/sysfs.hpp"
#include "provision/console.hpp"
#include "provision/documents.hpp"
#include "provision/unpack.hpp"

namespace rocd::impl::provision {
namespace {

/// Unless the store is to be exact, an entry with images for more GPUs will do.
Outcome look_up(const Package& package, std::span<const Entry> entries,
                const InstallOptions& options) {
  Outcome outcome{State::kWanted, package.is_pinned() ? package.entry_name() : "", package};
  const std::string wanted = outcome.entry;
  if ((options.locked || options.prune) && package.is_pinned()) {
    entries = std::ranges::equal_range(entries, wanted, {}, &Entry::name);
  }
  for (const Entry& entry : entries) {
    if (entry.name != wanted && !(entry.manifest && entry.manifest->package.includes(package))) {
      continue;
    }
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
  std::set<std::string> wanted;
  for (const Outcome& outcome : outcomes) wanted.insert(outcome.entry);
  for (const Entry& entry : entries) {
    if (wanted.contains(entry.name)) continue;
    if ((options.locked || options.prune) && !entry.manifest) {
      give_up("{} is in the store, but fetch did not put it there, or it is damaged; --remove {}",
              entry.path, entry.name);
    }
    if (options.locked && !options.prune) {
      give_up("the store holds {}, which the lock file does not; --prune removes it", entry.name);
    }
    outcomes.push_back(outcome_of(entry, options.prune ? State::kUnwanted : State::kOther));
  }
  return outcomes;
}

/// Throws if there is work that cannot be done for want of a pin.
bool has_work(const Outcomes& outcomes, const InstallOptions& options) {
  const auto is_pending = [](State s) { return s == State::kWanted || s == State::kUnwanted; };
  if (std::ranges::none_of(outcomes, is_pending, &Outcome::state)) return false;
  for (const Outcome& outcome : outcomes) {
    for (const Archive& archive : outcome.package.archives) {
      if (options.trust_first_download || !archive.sha256.empty()) continue;
      reject("no SHA-256 is known for {}; pass --sha256, or --trust-first-download", archive.url);
    }
  }
  return true;
}

/// What is downloaded outlives a failure, so that the next run goes on from it.
class Downloads {
 public:
  explicit Downloads(std::string folder) : folder_(std::move(folder)) { make_directories(folder_); }

  ~Downloads() {
    std::error_code ignored;
    for (const std::string& name : directory_entries(folder_)) {
      const std::string path = text("{}/{}", folder_, name);
      const bool is_spent = succeeded_ && used_.contains(path);
      if (is_spent || std::filesystem::is_empty(path, ignored))
        std::filesystem::remove(path, ignored);
    }
    std::filesystem::remove(folder_, ignored);
  }

  std::string get(Archive& archive, const InstallOptions& options) {
    const bool pinned = !archive.sha256.empty();
    std::string path = download(archive, folder_, options.limits.bytes, options.network);
    used_.insert(path);
    if (!pinned) {
      warn(text("{} is accepted unverified; its SHA-256 is {}", archive.url, archive.sha256));
    }
    return path;
  }

  void succeed() { succeeded_ = true; }

 private:
  std::string folder_;
  std::set<std::string> used_;
  bool succeeded_ = false;
};

void carry_out(Outcomes& outcomes, StoreWriter& writer, Downloads& downloads,
               const InstallOptions& options) {
  std::vector<std::pair<std::string, std::string>> staged;
  std::set<std::string> installed;
  for (Outcome& outcome : outcomes) {
    if (outcome.state != State::kWanted) continue;
    if (!outcome.damage.empty()) {
      warn(text("replacing {}, as {}", outcome.entry, outcome.damage.front()));
    }
    const std::string folder = writer.stage();
    Tree tree(folder, options.limits);
    for (Archive& archive : outcome.package.archives) {
      unpack(archive, downloads.get(archive, options), tree);
    }
    const Manifest manifest{outcome.package, tree.files()};
    write_file(text("{}/{}", folder, kManifestName), manifest_text(manifest));
    writer.rescue_files(folder, manifest, /*keep_added=*/!options.locked);
    outcome = {State::kInstalled, outcome.package.entry_name(), outcome.package};
    staged.emplace_back(folder, outcome.entry);
    installed.insert(outcome.entry);
  }

  // An unpinned download may prove to be what the store had from another address.
  std::erase_if(outcomes, [&](const Outcome& outcome) {
    return outcome.state != State::kInstalled && installed.contains(outcome.entry);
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

Outcome outcome_of(const Entry& entry, State state) {
  return {state, entry.name, entry.manifest ? entry.manifest->package : Package()};
}

Outcomes install(const Store& store, const std::vector<Package>& packages,
                 const InstallOptions& options) {
  Outcomes outcomes = survey(store, packages, options);
  if (options.dry_run || !has_work(outcomes, options)) return outcomes;

  StoreWriter writer(store);
  // Whoever held the lock may have done the work, or undone some.
  outcomes = survey(store, packages, options);
  if (!has_work(outcomes, options)) return outcomes;
  Downloads downloads(store.downloads());
  carry_out(outcomes, writer, downloads, options);
  return outcomes;
}

}  // namespace rocd::impl::provision
