#include "provision/documents.hpp"

#include <memory>
#include <set>

#include "provision/console.hpp"
#include "provision/disk.hpp"
#include "provision/sha256.hpp"

namespace rocd::impl::provision {
namespace {

constexpr const char* kBuiltInCatalogue =
#include "catalogue.inc"
    ;

/// A value in a document, or the lack of one. Every accessor refuses a value that is missing or of
/// the wrong type, with a message that says where.
class Field {
 public:
  /// Refuses a document whose `version_key` is not 1.
  Field(std::string_view content, const std::string& file, const char* version_key)
      : value_(std::make_shared<const Json>(parse_json(content, file, /*allow_comments=*/true))),
        place_(file),
        separator_(": ") {
    require(value().is_object(), "a JSON object");
    const Field version = (*this)[version_key];
    if (version.number() == 1) return;
    reject("{} is {}, and this rocm-dispatch reads only 1{}", version.place(), version.number(),
           version.number() > 1 ? "; upgrade it" : "");
  }

  explicit operator bool() const { return value_ != nullptr; }

  /// "app.lock: packages[0].name"
  [[nodiscard]] const std::string& place() const { return place_; }

  Field operator[](const std::string& key) const {
    require(value().is_object(), "an object");
    return {*this, value().contains(key) ? &value().at(key) : nullptr, separator_ + key};
  }

  /// Refuses any other key, since a mistyped one would otherwise be ignored.
  void allow(std::initializer_list<const char*> known) const {
    const Names keys(known.begin(), known.end());
    require(value().is_object(), "an object");
    for (const auto& item : value().items()) {
      if (std::ranges::count(keys, item.key()) != 0) continue;
      reject("{} is not a known key; those here are {}", (*this)[item.key()].place(), join(keys));
    }
  }

  [[nodiscard]] std::vector<Field> items() const {
    require(value().is_array(), "an array");
    std::vector<Field> result;
    for (const Json& item : value()) result.push_back({*this, &item, text("[{}]", result.size())});
    return result;
  }

  [[nodiscard]] uint64_t number() const {
    require(value().is_number_unsigned(), "a whole number");
    return value().get<uint64_t>();
  }

  [[nodiscard]] std::string string() const {
    require(value().is_string(), "a string");
    auto content = value().get<std::string>();
    require(printable(trim(content)) == trim(content), "free of control characters");
    return content;
  }

  std::string parsed(std::string (*parse)(std::string_view typed, std::string_view what)) const {
    return parse(string(), place_);
  }

  [[nodiscard]] std::string string_or_empty() const { return value_ ? string() : ""; }

  [[nodiscard]] Names strings_or_empty() const {
    if (!value_) return {};
    Names result;
    for (const Field& item : items()) result.emplace_back(trim(item.string()));
    return result;
  }

 private:
  Field(const Field& parent, const Json* value, const std::string& step)
      : value_(parent.value_, value), place_(parent.place_ + step) {}

  [[nodiscard]] const Json& value() const {
    if (!value_) reject("{} is missing", place_);
    return *value_;
  }

  void require(bool is_right, const char* wanted) const {
    if (is_right) return;
    reject("{} is {}; it must be {}", place_,
           value().is_primitive() ? value().dump() : text("an {}", value().type_name()), wanted);
  }

  std::shared_ptr<const Json> value_;
  std::string place_;
  const char* separator_ = ".";
};

Field open_document(const std::string& path, const char* version_key) {
  std::string content;
  try {
    content = read_file(path);
  } catch (const Error& error) {
    reject("{}", error.what());
  }
  return {content, path, version_key};
}

/// Its "url" is appended to `base`, unless it is absolute.
Archive read_archive(const Field& item, const std::string& base) {
  std::string url = item["url"].string();
  url = parse_url(url.find("://") == url.npos ? base + url : url, item["url"].place());
  return {.url = url,
          .sha256 = item["sha256"] ? item["sha256"].parsed(parse_sha256) : "",
          .format = parse_format(item["format"].string_or_empty(), url, item["format"].place()),
          .only = item["only"].strings_or_empty()};
}

Package read_package(const Field& fields) {
  fields.allow({"name", "version", "archives"});
  Package package{fields["name"].parsed(parse_name), fields["version"].parsed(parse_version)};
  for (const Field& item : fields["archives"].items()) {
    item.allow({"url", "sha256", "format", "only"});
    if (!item["sha256"]) reject("{} is missing", item["sha256"].place());
    package.archives.push_back(read_archive(item, ""));
  }
  if (package.archives.empty()) reject("{} is empty", fields["archives"].place());
  return package;
}

Version read_hip(const std::string& typed, const Field& field) {
  const auto version = Version::parse(typed);
  if (!version) reject("{} has \"{}\"; a HIP version is like 6.4", field.place(), typed);
  return {version->major, version->minor};
}

Release read_release(const Field& fields) {
  fields.allow({"name", "version", "cpu", "os", "provides_hip", "lacks_archs", "source", "note",
                "base", "archives"});
  Release release{.name = fields["name"].parsed(parse_name),
                  .version = fields["version"].parsed(parse_version),
                  .cpu = fields["cpu"].string(),
                  .os = fields["os"].string_or_empty(),
                  .source = fields["source"].string(),
                  .note = fields["note"].string_or_empty(),
                  .lacks_archs = fields["lacks_archs"].strings_or_empty()};
  if (const Field hip = fields["provides_hip"]) release.provides_hip = read_hip(hip.string(), hip);
  for (const Field& item : fields["archives"].items()) {
    item.allow({"url", "sha256", "format", "only", "hip", "archs"});
    Release::Part part{.archive = read_archive(item, fields["base"].string_or_empty()),
                       .archs = item["archs"].strings_or_empty()};
    for (const std::string& hip : item["hip"].strings_or_empty()) {
      part.hip.push_back(read_hip(hip, item["hip"]));
    }
    release.parts.push_back(std::move(part));
  }
  if (release.parts.empty()) reject("{} is empty", fields["archives"].place());
  return release;
}

}  // namespace

Catalogue read_catalogue(const std::string& path) {
  constexpr const char* kVersionKey = "catalogue_version";
  const Field fields = path.empty()
                           ? Field(kBuiltInCatalogue, "the built-in catalogue", kVersionKey)
                           : open_document(path, kVersionKey);
  fields.allow({kVersionKey, "releases"});
  Catalogue catalogue;
  for (const Field& item : fields["releases"].items()) catalogue.push_back(read_release(item));
  return catalogue;
}

std::vector<Package> read_lock_file(const std::string& path) {
  const Field fields = open_document(path, "lock_version");
  fields.allow({"lock_version", "packages"});
  std::vector<Package> packages;
  std::set<std::string> seen;
  for (const Field& item : fields["packages"].items()) {
    Package package = read_package(item);
    if (seen.insert(package.entry_name()).second) packages.push_back(std::move(package));
  }
  return packages;
}

Manifest read_manifest(const std::string& path) {
  const Field fields = open_document(path, "store_version");
  Manifest manifest{read_package(fields["package"])};
  for (const Field& file : fields["files"].items()) {
    manifest.files[file["path"].string()] =
        file["link"] ? FileRecord{.link = file["link"].string()}
                     : FileRecord{file["size"].number(), file["sha256"].string()};
  }
  return manifest;
}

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

}  // namespace rocd::impl::provision
