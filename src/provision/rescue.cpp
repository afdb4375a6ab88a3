#include "provision/rescue.hpp"

#include <filesystem>

#include "loader/files.hpp"
#include "provision/failure.hpp"

namespace rocd::impl::provision {
namespace {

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

}  // namespace

void rescue_files(const Store& store, const std::string& staged, const Manifest& manifest,
                  bool keep_added, Console& console) {
  const std::string entry = manifest.package.entry_name();
  const std::string old = text("{}/{}", store.path(), entry);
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
  std::string folder = text("{}/{}", store.set_aside(), entry);
  for (int n = 2; is_taken(folder); ++n) folder = text("{}/{}.{}", store.set_aside(), entry, n);
  for (const std::string& name : found.changed) copy_into(old, folder, name);
  console.warn(
      text("the files of {} that are not the package's own are kept in {}", entry, folder));
}

}  // namespace rocd::impl::provision
