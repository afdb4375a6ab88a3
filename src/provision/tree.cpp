#include "provision/tree.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "loader/files.hpp"
#include "provision/console.hpp"
#include "provision/sha256.hpp"

namespace rocd::impl::provision {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLongestPath = 1024;
constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

void require_text(std::string_view name) {
  if (name.size() > kLongestPath) give_up("a name in it is longer than {} bytes", kLongestPath);
  if (printable(name) != name) give_up("the name {} is not printable UTF-8", name);
}

/// A target that climbs first, through real folders, and then only descends. Left as it came,
/// "other_link/.." could lead anywhere.
std::string confined_target(const std::string& path, std::string_view target, bool rooted) {
  require_text(target);
  const fs::path given(target);
  const fs::path folder = fs::path(path).parent_path();
  const fs::path place =
      (given.is_absolute() ? given.relative_path() : folder / given).lexically_normal();
  if (given.empty() || (given.is_absolute() && !rooted) ||
      (!place.empty() && *place.begin() == "..")) {
    give_up("the link {} -> {} leads out of its folder", path, target);
  }
  return ("/" / place).lexically_normal().lexically_relative("/" / folder);
}

}  // namespace

std::string member_path(std::string_view name) {
  require_text(name);
  std::vector<std::string> parts = split(name, '/');
  if (name.starts_with('/') || std::ranges::count(parts, "..") != 0) {
    give_up("the member {} leads out of its folder", name);
  }
  std::erase_if(parts, [](const std::string& part) { return part.empty() || part == "."; });
  return join(parts, "/");
}

Tree::Tree(const std::string& root, Limits limits) : root_(root, kFolderFlags), limits_(limits) {}

File Tree::make_room(const std::string& path) {
  std::vector<std::string> parts = split(path, '/');
  if (path.empty() || parts.front() == kManifestName) {
    give_up("a member may not be named \"{}\"", path);
  }
  count_member();
  parts.pop_back();
  File folder(openat(root_.descriptor(), ".", kFolderFlags), root_.path());
  for (const std::string& part : parts) {
    const std::string inner = text("{}/{}", folder.path(), part);
    const int made = mkdirat(folder.descriptor(), part.c_str(), 0777);
    if (made == 0) count_member();
    if (made != 0 && errno != EEXIST) checked(made, "create", inner);
    const int opened = openat(folder.descriptor(), part.c_str(), kFolderFlags);
    if (opened < 0 && (errno == ENOTDIR || errno == ELOOP)) {
      give_up("the member {} would be written through {}, which is a link or a file", path, part);
    }
    folder = File(opened, inner);
  }
  if (files_.erase(path) != 0) {
    checked(unlinkat(folder.descriptor(), file_name_of(path).c_str(), 0), "replace", path);
  }
  return folder;
}

void Tree::count_bytes(uint64_t bytes) {
  bytes_ += bytes;
  if (bytes_ > limits_.bytes) {
    give_up("it unpacks past the limit of {}; see --max-size", size_text(limits_.bytes));
  }
}

void Tree::count_member() {
  if (++members_ > limits_.files) {
    give_up("it unpacks past the limit of {} files and folders; see --max-files", limits_.files);
  }
}

void Tree::add_file(const std::string& path, bool executable, const Source& source) {
  const File folder = make_room(path);
  const std::string name = file_name_of(path);
  const std::string whole = text("{}/{}", folder.path(), name);
  const File file(openat(folder.descriptor(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         executable ? 0777 : 0666),
                  whole);
  Sha256 hash;
  for (std::string_view piece = source(); !piece.empty(); piece = source()) {
    count_bytes(piece.size());
    file.write(piece);
    hash.add(piece);
  }
  file.sync();
  files_[path] = {file.size(), hash.finish()};
}

void Tree::add_hard_link(const std::string& path, const std::string& original) {
  const auto found = files_.find(original);
  if (found == files_.end() || !found->second.link.empty() || original == path) {
    give_up("the hard link {} names {}, which is not an earlier file", path, original);
  }
  // A copy of the folder would hold the bytes twice.
  count_bytes(found->second.size);
  const File folder = make_room(path);
  const std::string name = file_name_of(path);
  checked(linkat(root_.descriptor(), original.c_str(), folder.descriptor(), name.c_str(), 0),
          "create", path);
  files_[path] = found->second;
}

void Tree::add_symbolic_link(const std::string& path, std::string_view target, bool rooted) {
  const std::string link = confined_target(path, target, rooted);
  const File folder = make_room(path);
  const std::string name = file_name_of(path);
  checked(symlinkat(link.c_str(), folder.descriptor(), name.c_str()), "create", path);
  files_[path] = {.link = link};
}

}  // namespace rocd::impl::provision
