#include "provision/store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <set>

#include "loader/files.hpp"
#include "loader/store_layout.hpp"
#include "platform/sysfs.hpp"
#include "provision/console.hpp"
#include "provision/documents.hpp"
#include "provision/sha256.hpp"

namespace rocd::impl::provision {
namespace {

namespace fs = std::filesystem;

std::string format_file(const Store& store) { return store.path() + "/.format"; }

void check_format(const Store& store) {
  const SmallFile format = read_small_file(format_file(store));
  if (format.error == ENOENT || format.content == kStoreFormat) return;
  if (format.error != 0) give_up("cannot read {}: {}", store.path(), error_text(format.error));
  give_up(
      "the store {} has format {}, and this rocm-dispatch knows only {}; upgrade it, or set "
      "ROCM_DISPATCH_HOME to another folder",
      store.path(), format.content.substr(0, 20), kStoreFormat);
}

bool matches(const fs::directory_entry& file, const FileRecord& record, Scrutiny scrutiny) {
  if (!record.link.empty()) return file.is_symlink() && fs::read_symlink(file) == record.link;
  if (file.is_symlink() || !file.is_regular_file() || file.file_size() != record.size) return false;
  return scrutiny == Scrutiny::kSizes || sha256_of_file(file.path()) == record.sha256;
}

/// Paths within the folder.
struct Differences {
  std::vector<std::string> added, changed, missing;
};

Differences compare_files(const std::string& folder, const Manifest& manifest, Scrutiny scrutiny) {
  Differences found;
  auto unseen = manifest.files;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder)) {
    const std::string name = file.path().string().substr(folder.size() + 1);
    if (name == kManifestName || (file.is_directory() && !file.is_symlink())) continue;
    const auto record = unseen.extract(name);
    if (record.empty()) {
      found.added.push_back(name);
    } else if (!matches(file, record.mapped(), scrutiny)) {
      found.changed.push_back(name);
    }
  }
  for (const auto& [name, record] : unseen) found.missing.push_back(name);
  return found;
}

void copy_into(const std::string& from, const std::string& to, const std::string& name) {
  const std::string copy = text("{}/{}", to, name);
  make_directories(parent_of(copy));
  std::error_code error;
  std::filesystem::copy(text("{}/{}", from, name), copy,
                        std::filesystem::copy_options::copy_symlinks, error);
  if (error) give_up("cannot keep {}/{}: {}", from, name, error.message());
}

/// Whether it lies beneath a name that the package has for a file or a link.
bool is_obstructed(const Manifest& manifest, std::string name) {
  while (!(name = parent_of(name)).empty()) {
    if (manifest.files.contains(name)) return true;
  }
  return false;
}

File take_lock(const Store& store) {
  try {
    make_directories(store.path());
    // The kernel frees it when its holder dies, so no lock is ever stale. NFS wants it writable.
    File lock(store.path() + "/.lock", O_RDWR | O_CREAT);
    if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) == 0) return lock;
    if (errno == EWOULDBLOCK) say("waiting for another fetch into " + store.path());
    checked(flock(lock.descriptor(), LOCK_EX), "lock", lock.path());
    return lock;
  } catch (const Error& error) {
    give_up("the store must change, but cannot: {}. ROCM_DISPATCH_HOME can name another folder",
            error.what());
  }
}

struct Move {
  std::string from;
  std::string to;
  std::string overwritten;  ///< A copy of the file at `to`, if there is one.
};

void move_all_or_none(const std::vector<Move>& moves) {
  std::size_t done = 0;
  try {
    for (; done < moves.size(); ++done) move_path(moves[done].from, moves[done].to);
  } catch (const Error&) {
    // An undo that fails must end the undoing, or the exclusions would go before what they hide.
    while (done-- > 0) {
      const auto& [from, to, overwritten] = moves[done];
      overwritten.empty() ? move_path(to, from) : move_path(overwritten, to);
    }
    throw;
  }
}

}  // namespace

std::vector<std::string> find_damage(const Entry& entry, Scrutiny scrutiny) {
  if (!entry.manifest) return {entry.problem};
  if (const std::string name = entry.manifest->package.entry_name(); name != entry.name) {
    return {text("its manifest is that of {}", name)};
  }
  std::vector<std::string> damage;
  try {
    Differences found = compare_files(entry.path, *entry.manifest, scrutiny);
    if (scrutiny == Scrutiny::kSizes) found.added.clear();
    for (const std::string& name : found.added) damage.push_back(name + " was added");
    for (const std::string& name : found.changed) damage.push_back(name + " has changed");
    for (const std::string& name : found.missing) damage.push_back(name + " is missing");
  } catch (const std::runtime_error& error) {
    return {error.what()};
  }
  std::ranges::sort(damage);
  return damage;
}

Store::Store(const std::string& home) : home_(home) {
  if (home.empty()) reject("there is no place for the store; set ROCM_DISPATCH_HOME or HOME");
  check_format(*this);
}

std::vector<Entry> Store::entries() const {
  std::vector<std::string> names = list_directory(path());
  for (const std::string& name : excluded_from_store(path())) std::erase(names, name);
  std::vector<Entry> entries;
  for (const std::string& name : names) {
    Entry entry{name, text("{}/{}", path(), name)};
    try {
      entry.manifest = read_manifest(text("{}/{}", entry.path, kManifestName));
    } catch (const Error& error) {
      entry.problem = error.what();
    }
    // Asked last, so that an entry that is removed meanwhile does not pass for a damaged one.
    if (is_directory(entry.path)) entries.push_back(std::move(entry));
  }
  return entries;
}

StoreWriter::StoreWriter(const Store& store)
    : store_(store), lock_(take_lock(store)), staging_(store.path() + "/.staging") {
  check_format(store);
  // NFS cannot delete a removed library that is still mapped, so leftovers must be no obstacle.
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
  const std::vector<std::string> excluded = excluded_from_store(store.path());
  const std::set<std::string> leftovers(excluded.begin(), excluded.end());
  for (const std::string& name : list_directory(store.path())) {
    if (leftovers.contains(name)) remove(name);
  }
  fs::remove(path_of(kStoreExclusions), ignored);
}

StoreWriter::~StoreWriter() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

std::string StoreWriter::unused_name() {
  if (!is_taken(staging_)) make_directories(staging_);
  while (true) {
    std::string path = text("{}/{}", staging_, names_used_++);
    if (!is_taken(path)) return path;
  }
}

std::string StoreWriter::stage() {
  std::string folder = unused_name();
  make_directories(folder);
  return folder;
}

std::string StoreWriter::stage_lines(const std::vector<std::string>& lines) {
  std::string path = unused_name();
  write_file(path, join(lines, "\n") + "\n");
  return path;
}

std::string StoreWriter::path_of(std::string_view name) const {
  return text("{}/{}", store_.path(), name);
}

void StoreWriter::rescue_files(const std::string& staged, const Manifest& manifest,
                               bool keep_added) const {
  const std::string entry = manifest.package.entry_name();
  const std::string old = path_of(entry);
  if (!is_directory(old)) return;
  Differences found = compare_files(old, manifest, Scrutiny::kContents);
  for (const std::string& name : found.added) {
    if (keep_added && !is_obstructed(manifest, name) && !is_taken(text("{}/{}", staged, name))) {
      copy_into(old, staged, name);
    } else {
      found.changed.push_back(name);
    }
  }
  if (found.changed.empty()) return;
  std::string folder = text("{}/{}", store_.set_aside(), entry);
  for (int n = 2; is_taken(folder); ++n) folder = text("{}/{}.{}", store_.set_aside(), entry, n);
  for (const std::string& name : found.changed) copy_into(old, folder, name);
  warn(text("the files of {} that are not the package's own are kept in {}", entry, folder));
}

void StoreWriter::publish(const std::vector<std::pair<std::string, std::string>>& folders,
                          const std::vector<std::string>& unwanted) {
  std::vector<std::string> newcomers;
  for (const auto& [folder, name] : folders) {
    if (!is_taken(path_of(name))) newcomers.push_back(name);
  }
  const std::string exclusions = path_of(kStoreExclusions);
  std::vector<Move> moves;
  if (!is_taken(format_file(store_))) {
    moves.push_back({stage_lines({std::string(kStoreFormat)}), format_file(store_)});
  }
  moves.push_back({stage_lines(newcomers), exclusions});
  for (const auto& [folder, name] : folders) {
    if (is_taken(path_of(name))) moves.push_back({path_of(name), unused_name()});
    moves.push_back({folder, path_of(name)});
  }
  // The commit: this one rename shows the newcomers and hides the unwanted.
  moves.push_back({stage_lines(unwanted), exclusions, stage_lines(newcomers)});
  for (const std::string& name : unwanted) moves.push_back({path_of(name), unused_name()});
  move_all_or_none(moves);
  std::error_code ignored;
  fs::remove(exclusions, ignored);
}

void StoreWriter::remove(const std::string& name) {
  // There may be no space for a staging folder, so the entry becomes it.
  const bool can_be_staging = !is_taken(staging_) && !fs::is_symlink(path_of(name));
  move_path(path_of(name), can_be_staging ? staging_ : unused_name());
}

}  // namespace rocd::impl::provision
