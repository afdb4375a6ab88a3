#include "provision/unpack.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>

#include <memory>

#include "provision/console.hpp"

namespace rocd::impl::provision {
namespace {

using Feature = int (*)(archive*);

struct Format {
  std::string_view name;
  Feature container;
  std::string_view payload;  ///< How the name of the tar file inside starts, if there is one.
  bool rooted;               ///< Its links are written for an installation at "/".
};

constexpr Format kFormats[] = {{"tar", archive_read_support_format_tar, "", false},
                               {"zip", archive_read_support_format_zip_seekable, "", false},
                               {"deb", archive_read_support_format_ar, "data.tar", true},
                               {"conda", archive_read_support_format_zip_seekable, "pkg-", false}};

constexpr Feature kCompressions[] = {
    archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
    archive_read_support_filter_xz, archive_read_support_filter_zstd};

class Reader {
 public:
  Reader(Feature container, const std::string& path) : Reader(container) {
    check(archive_read_open_filename(handle_.get(), path.c_str(), buffer_.size()));
  }

  /// Reads the tar file that is the current member of `outer`.
  explicit Reader(Reader* outer) : Reader(archive_read_support_format_tar) {
    const auto pull = [](archive* inner, void* data, const void** bytes) -> la_ssize_t {
      Reader& from = *static_cast<Reader*>(data);
      *bytes = from.buffer_.data();
      const la_ssize_t count = from.fill_buffer();
      if (count < 0) archive_copy_error(inner, from.handle_.get());
      return count;
    };
    check(archive_read_open(handle_.get(), outer, nullptr, pull, nullptr));
  }

  /// Null at the end.
  archive_entry* next_member() {
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(handle_.get(), &entry);
    if (result == ARCHIVE_EOF) {
      require_tar_trailer();
      return nullptr;
    }
    // A warning is about a name's encoding, and names are checked anyway.
    if (result != ARCHIVE_WARN) check(result);
    return entry;
  }

  std::string_view next_piece() {
    const la_ssize_t count = fill_buffer();
    check(count);
    return {buffer_.data(), static_cast<std::size_t>(count)};
  }

 private:
  explicit Reader(Feature container) {
    if (!handle_) throw std::bad_alloc();
    container(handle_.get());
    for (const Feature compression : kCompressions) compression(handle_.get());
  }

  /// libarchive takes the end of the file for the end of a tar archive, even without its marker.
  void require_tar_trailer() const {
    archive* reader = handle_.get();
    const bool is_tar = (archive_format(reader) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
    if (is_tar && archive_filter_bytes(reader, 0) == archive_read_header_position(reader)) {
      give_up("it is cut short: the tar archive has no end marker");
    }
  }

  la_ssize_t fill_buffer() {
    return archive_read_data(handle_.get(), buffer_.data(), buffer_.size());
  }

  void check(la_ssize_t result) const {
    if (result >= 0) return;
    const char* message = archive_error_string(handle_.get());
    give_up("{}", message != nullptr ? message : "it is damaged");
  }

  std::unique_ptr<archive, Feature> handle_{archive_read_new(), archive_read_free};
  std::string buffer_ = std::string(1 << 18, '\0');
};

std::string_view name_of(archive_entry* entry) {
  const char* name = archive_entry_pathname(entry);
  if (name == nullptr) give_up("a member's name cannot be read");
  return name;
}

bool is_wanted(const Archive& archive, const std::string& path) {
  const auto matches = [&](auto& pattern) {
    return fnmatch(pattern.c_str(), path.c_str(), 0) == 0;
  };
  return archive.only.empty() || std::ranges::any_of(archive.only, matches);
}

void copy_members(Reader& reader, const Archive& archive, bool rooted, Tree& tree) {
  while (archive_entry* entry = reader.next_member()) {
    const std::string path = member_path(name_of(entry));
    const auto type = archive_entry_filetype(entry);
    // Folders are made for the files in them.
    if (type == AE_IFDIR || !is_wanted(archive, path)) continue;
    if (const char* original = archive_entry_hardlink(entry)) {
      tree.add_hard_link(path, member_path(original));
    } else if (type == AE_IFLNK) {
      const char* target = archive_entry_symlink(entry);
      tree.add_symbolic_link(path, target != nullptr ? target : "", rooted);
    } else if (type == AE_IFREG) {
      const bool executable = (archive_entry_perm(entry) & 0111) != 0;
      tree.add_file(path, executable, [&] { return reader.next_piece(); });
    } else {
      give_up("the member {} is a device, a pipe or a socket", path);
    }
  }
}

void copy_payload(const Archive& archive, const std::string& path, Tree& tree) {
  const Format& format = *std::ranges::find(kFormats, archive.format, &Format::name);
  Reader reader(format.container, path);
  if (format.payload.empty()) return copy_members(reader, archive, format.rooted, tree);
  while (archive_entry* entry = reader.next_member()) {
    if (!name_of(entry).starts_with(format.payload)) continue;
    Reader inner(&reader);
    return copy_members(inner, archive, format.rooted, tree);
  }
  give_up("it has no member named {}*", format.payload);
}

}  // namespace

void unpack(const Archive& archive, const std::string& path, Tree& tree) {
  try {
    const uint64_t before = tree.members_added();
    copy_payload(archive, path, tree);
    if (tree.members_added() != before) return;
    give_up("it holds no file{}", archive.only.empty() ? "" : " like " + join(archive.only));
  } catch (const Error& error) {
    give_up("cannot unpack {}: {}", url_file_name(archive.url), error.what());
  }
}

}  // namespace rocd::impl::provision
