#include "provision/store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "loader/files.hpp"
#include "loader/search_path.hpp"
#include "provision/documents.hpp"
#include "provision/failure.hpp"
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

bool is_taken(const std::string& path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

bool matches(const fs::directory_entry& file, const FileRecord& record, Scrutiny scrutiny) {
  if (!record.link.empty()) return file.is_symlink() && fs::read_symlink(file) == record.link;
  if (file.is_symlink() || !file.is_regular_file() || file.file_size() != record.size) return false;
  return scrutiny == Scrutiny::kSizes || sha256_of_file(file.path()) == record.sha256;
}

std::vector<std::string> compare_files(const Entry& entry, Scrutiny scrutiny) {
  std::vector<std::string> damage;
  auto unseen = entry.manifest->files;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(entry.path)) {
    const std::string name = file.path().string().substr(entry.path.size() + 1);
    if (name == kManifestName || (file.is_directory() && !file.is_symlink())) continue;
    const auto record = unseen.extract(name);
    if (record.empty()) {
      damage.push_back(name + " was added");
    } else if (!matches(file, record.mapped(), scrutiny)) {
      damage.push_back(name + " has changed");
    }
  }
  for (const auto& [name, record] : unseen) damage.push_back(name + " is missing");
  std::sort(damage.begin(), damage.end());
  return damage;
}

File take_lock(const Store& store, Console& console) {
  try {
    make_directories(store.path());
    // The kernel frees it when its holder dies, so no lock is ever stale. NFS wants it writable.
    File lock(store.path() + "/.lock", O_RDWR | O_CREAT);
    if (flock(lock.descriptor(), LOCK_EX | LOCK_NB) == 0) return lock;
    if (errno == EWOULDBLOCK) console.say("waiting for another fetch into " + store.path());
    checked(flock(lock.descriptor(), LOCK_EX), "lock", lock.path());
    return lock;
  } catch (const Error& error) {
    give_up("the store must change, but cannot: {}. ROCM_DISPATCH_HOME can name another folder",
            error.what());
  }
}

}  // namespace

std::vector<std::string> find_damage(const Entry& entry, Scrutiny scrutiny) {
  if (!entry.manifest) return {entry.problem};
  if (const std::string name = entry.manifest->package.entry_name(); name != entry.name) {
    return {text("its manifest is that of {}", name)};
  }
  try {
    return compare_files(entry, scrutiny);
  } catch (const std::runtime_error& error) {
    return {error.what()};
  }
}

Store::Store(const std::string& home)
    : path_(home + "/store"), downloads_(home + "/unfinished-downloads") {
  if (home.empty()) refuse("there is no place for the store; set ROCM_DISPATCH_HOME or HOME");
  check_format(*this);
}

std::vector<Entry> Store::entries() const {
  std::vector<Entry> entries;
  for (const std::string& name : list_directory(path_)) {
    Entry entry{name, text("{}/{}", path_, name)};
    if (!is_directory(entry.path)) continue;
    try {
      entry.manifest = read_manifest(text("{}/{}", entry.path, kManifestName));
    } catch (const Error& error) {
      entry.problem = error.what();
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

StoreWriter::StoreWriter(const Store& store, Console& console)
    : store_(store), lock_(take_lock(store, console)), staging_(store.path() + "/.staging") {
  check_format(store);
  // NFS cannot delete a removed library that is still mapped, so leftovers must be no obstacle.
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
  make_directories(staging_);
}

StoreWriter::~StoreWriter() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

std::string StoreWriter::unused_name() {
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

void StoreWriter::publish(const std::vector<std::pair<std::string, std::string>>& folders) {
  std::vector<std::pair<std::string, std::string>> moves;
  if (!is_taken(format_file(store_))) {
    moves.emplace_back(unused_name(), format_file(store_));
    replace_file(moves.back().first, text("{}\n", kStoreFormat));
  }
  for (const auto& [folder, name] : folders) {
    const std::string path = text("{}/{}", store_.path(), name);
    if (is_taken(path)) moves.emplace_back(path, unused_name());
    moves.emplace_back(folder, path);
  }
  std::size_t done = 0;
  try {
    for (; done < moves.size(); ++done) move_path(moves[done].first, moves[done].second);
  } catch (const Error&) {
    while (done-- > 0) std::rename(moves[done].second.c_str(), moves[done].first.c_str());
    throw;
  }
}

void StoreWriter::remove(const std::string& name) {
  move_path(text("{}/{}", store_.path(), name), unused_name());
}

}  // namespace rocd::impl::provision
