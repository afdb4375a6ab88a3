#include "provision/fields.hpp"

#include "provision/disk.hpp"
#include "provision/failure.hpp"
#include "provision/sha256.hpp"
#include "provision/url.hpp"

namespace rocd::impl::provision {
namespace {

void require(bool is_right, const Json& value, const std::string& place, const char* wanted) {
  if (is_right) return;
  const std::string found = value.is_primitive() ? value.dump() : text("an {}", value.type_name());
  refuse("{} is {}; it must be {}", place, found, wanted);
}

std::string as_string(const Json& value, const std::string& place) {
  require(value.is_string(), value, place, "a string");
  auto content = value.get<std::string>();
  require(printable(trim(content)) == trim(content), value, place, "free of control characters");
  return content;
}

}  // namespace

Fields Fields::parse(std::string_view content, const std::string& file, const char* version_key) {
  auto root = std::make_shared<const Json>(parse_json(content, file, /*allow_comments=*/true));
  require(root->is_object(), *root, file, "a JSON object");
  Fields fields(std::move(root), file + ": ");
  if (const uint64_t version = fields.number(version_key); version != 1) {
    refuse("{} is {}, and this rocm-dispatch reads only 1{}", fields.place(version_key), version,
           version > 1 ? "; upgrade it" : "");
  }
  return fields;
}

Fields Fields::open(const std::string& path, const char* version_key) {
  std::string content;
  try {
    content = read_file(path);
  } catch (const Error& error) {
    refuse("{}", error.what());
  }
  return parse(content, path, version_key);
}

void Fields::allow(std::initializer_list<const char*> keys) const {
  const std::vector<std::string> known(keys.begin(), keys.end());
  for (const auto& item : value_->items()) {
    if (std::ranges::count(known, item.key()) != 0) continue;
    refuse("{} is not a known key; those here are {}", place(item.key()), join(known));
  }
}

bool Fields::has(const char* key) const { return value_->contains(key); }

const Json& Fields::at(const char* key) const {
  if (!has(key)) refuse("{} is missing", place(key));
  return value_->at(key);
}

std::string Fields::string(const char* key) const { return as_string(at(key), place(key)); }

uint64_t Fields::number(const char* key) const {
  require(at(key).is_number_unsigned(), at(key), place(key), "a whole number");
  return at(key).get<uint64_t>();
}

Fields Fields::nested(const Json& value, const std::string& where) const {
  require(value.is_object(), value, where, "an object");
  return {std::shared_ptr<const Json>(value_, &value), where + "."};
}

Fields Fields::object(const char* key) const { return nested(at(key), place(key)); }

std::vector<Fields> Fields::objects(const char* key) const {
  require(at(key).is_array(), at(key), place(key), "an array");
  std::vector<Fields> result;
  for (const Json& item : at(key)) {
    result.push_back(nested(item, text("{}[{}]", place(key), result.size())));
  }
  return result;
}

std::string Fields::optional_string(const char* key) const { return has(key) ? string(key) : ""; }

std::vector<std::string> Fields::optional_strings(const char* key) const {
  if (!has(key)) return {};
  require(at(key).is_array(), at(key), place(key), "an array");
  std::vector<std::string> result;
  for (const Json& item : at(key)) {
    result.emplace_back(trim(as_string(item, text("{}[{}]", place(key), result.size()))));
  }
  return result;
}

std::string Fields::place(std::string_view key) const { return prefix_ + std::string(key); }

Archive read_archive(const Fields& fields, const std::string& base) {
  const std::string url = fields.string("url");
  Archive archive;
  archive.url = parse_url(url.find("://") == url.npos ? base + url : url, fields.place("url"));
  if (fields.has("sha256")) {
    archive.sha256 = parse_sha256(fields.string("sha256"), fields.place("sha256"));
  }
  archive.format =
      parse_format(fields.optional_string("format"), archive.url, fields.place("format"));
  archive.only = fields.optional_strings("only");
  return archive;
}

}  // namespace rocd::impl::provision
