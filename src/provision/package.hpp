// What a lock file lists and the store holds.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::impl::provision {

using Names = std::vector<std::string>;

struct Archive {
  std::string url;
  std::string sha256;             ///< Empty until a first download is accepted.
  std::string format;             ///< "tar", however compressed, "zip", "deb" or "conda".
  std::vector<std::string> only;  ///< Wildcards for the paths to unpack; empty for all.
};

/// Archives that are unpacked, in order, into one folder.
struct Package {
  std::string name;
  std::string version;
  std::vector<Archive> archives;

  /// Its folder in the store: NAME-VERSION-DIGEST. The digest covers whatever decides the contents,
  /// and so no URL. It is part of the store's format.
  [[nodiscard]] std::string entry_name() const;

  [[nodiscard]] bool is_pinned() const;

  /// Whether it has every archive of `other`. One without a hash is known by its URL.
  [[nodiscard]] bool includes(const Package& other) const;
};

struct FileRecord {
  uint64_t size = 0;
  std::string sha256;
  std::string link;  ///< Set for a symbolic link, in place of the others.
};

/// An entry's own account of where it came from and what it holds.
struct Manifest {
  Package package;
  std::map<std::string, FileRecord> files;
};

inline constexpr std::string_view kManifestName = ".rocm-dispatch.json";

/// A package's name or version, checked, since it becomes part of a path. `what` names the value.
std::string parse_name(std::string_view typed, std::string_view what);
std::string parse_version(std::string_view typed, std::string_view what);

/// The format that is `typed`, or if that is empty, the one that the URL's file name implies.
std::string parse_format(std::string_view typed, const std::string& url, std::string_view what);

/// Refuses all but https, http and file URLs, and any that holds a password. `what` names it.
std::string parse_url(std::string_view typed, std::string_view what);

/// The same, but takes a path as well.
std::string parse_url_or_path(std::string_view typed, std::string_view what);

/// The last part of the path, still percent-encoded.
std::string url_file_name(std::string_view url);

}  // namespace rocd::impl::provision
