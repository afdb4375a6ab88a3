#include "provision/documents.hpp"

#include <set>

#include "provision/failure.hpp"
#include "provision/fields.hpp"

namespace rocd::impl::provision {
namespace {

Package read_package(const Fields& fields) {
  fields.allow({"name", "version", "archives"});
  Package package{parse_name(fields.string("name"), fields.place("name")),
                  parse_version(fields.string("version"), fields.place("version"))};
  for (const Fields& archive : fields.objects("archives")) {
    archive.allow({"url", "sha256", "format", "only"});
    if (!archive.has("sha256")) refuse("{} is missing", archive.place("sha256"));
    package.archives.push_back(read_archive(archive, ""));
  }
  if (package.archives.empty()) refuse("{} is empty", fields.place("archives"));
  return package;
}

}  // namespace

Json package_json(const Package& package) {
  Json archives = Json::array();
  for (const Archive& archive : package.archives) {
    Json item = {{"url", archive.url}, {"sha256", archive.sha256}, {"format", archive.format}};
    if (archive.sha256.empty()) item["sha256"] = nullptr;
    if (!archive.only.empty()) item["only"] = archive.only;
    archives.push_back(std::move(item));
  }
  return {{"name", package.name}, {"version", package.version}, {"archives", archives}};
}

std::string lock_file_text(const std::vector<Package>& packages) {
  Json items = Json::array();
  for (const Package& package : packages) items.push_back(package_json(package));
  return Json{{"lock_version", 1}, {"packages", items}}.dump(2) + "\n";
}

std::string manifest_text(const Manifest& manifest) {
  Json files = Json::array();
  for (const auto& [path, file] : manifest.files) {
    files.push_back(file.link.empty()
                        ? Json{{"path", path}, {"size", file.size}, {"sha256", file.sha256}}
                        : Json{{"path", path}, {"link", file.link}});
  }
  const Json package = package_json(manifest.package);
  return Json{{"store_version", 1}, {"package", package}, {"files", files}}.dump(2) + "\n";
}

std::vector<Package> read_lock_file(const std::string& path) {
  const Fields fields = Fields::open(path, "lock_version");
  fields.allow({"lock_version", "packages"});
  std::vector<Package> packages;
  std::set<std::string> seen;
  for (const Fields& item : fields.objects("packages")) {
    Package package = read_package(item);
    if (seen.insert(package.entry_name()).second) packages.push_back(std::move(package));
  }
  return packages;
}

Manifest read_manifest(const std::string& path) {
  const Fields fields = Fields::open(path, "store_version");
  Manifest manifest{read_package(fields.object("package"))};
  for (const Fields& file : fields.objects("files")) {
    manifest.files[file.string("path")] =
        file.has("link") ? FileRecord{.link = file.string("link")}
                         : FileRecord{file.number("size"), file.string("sha256")};
  }
  return manifest;
}

}  // namespace rocd::impl::provision
