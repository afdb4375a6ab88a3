#include "cli/json.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "cli/failure.hpp"

namespace rocd::cli {
namespace {

/// Receives nlohmann-json's parser events. Its own documents would keep the last of two equal keys.
class Builder {
 public:
  explicit Builder(std::string_view what) : what_(what) {}

  Json take() { return std::move(result_); }

  bool null() { return add({}); }
  bool boolean(bool value) { return add({value}); }
  bool number_integer(int64_t value) { return add({value}); }
  bool number_unsigned(uint64_t value) {
    return std::in_range<int64_t>(value) ? add({static_cast<int64_t>(value)})
                                         : add({static_cast<double>(value)});
  }
  bool number_float(double value, const std::string& /*spelling*/) { return add({value}); }
  bool string(std::string& value) { return add({std::move(value)}); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_array(std::size_t /*size*/) { return open({Json::Array{}}); }
  bool end_array() { return close(); }
  bool start_object(std::size_t /*size*/) { return open({Json::Object{}}); }

  bool key(std::string& name) {
    std::get<Json::Object>(open_.back().value).push_back({std::move(name), {}});
    return true;
  }

  bool end_object() {
    std::vector<std::string_view> keys;
    for (const JsonMember& member : *open_.back().as<Json::Object>()) keys.emplace_back(member.key);
    std::ranges::sort(keys);
    if (const auto repeated = std::ranges::adjacent_find(keys); repeated != keys.end()) {
      reject("{} has the key {} twice", what_, quote(*repeated));
    }
    return close();
  }

  bool parse_error(std::size_t position, const std::string& token, const std::exception& /*why*/) {
    reject("{} is not valid JSON at byte {}, near {}", what_, position, quote(token));
  }

 private:
  bool open(Json container) {
    if (open_.size() == Json::kMaxDepth) {
      reject("{} is nested more than {} levels deep", what_, Json::kMaxDepth);
    }
    open_.push_back(std::move(container));
    return true;
  }

  bool close() {
    Json container = std::move(open_.back());
    open_.pop_back();
    return add(std::move(container));
  }

  bool add(Json value) {
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (auto* array = std::get_if<Json::Array>(&open_.back().value)) {
      array->push_back(std::move(value));
    } else {
      std::get<Json::Object>(open_.back().value).back().value = std::move(value);
    }
    return true;
  }

  std::string_view what_;
  std::vector<Json> open_;
  Json result_;
};

struct Convert {
  using Document = nlohmann::ordered_json;

  Document operator()(std::monostate /*null*/) const { return nullptr; }
  Document operator()(const auto& scalar) const { return scalar; }

  Document operator()(const Json::Array& array) const {
    Document result = Document::array();
    for (const Json& item : array) result.push_back(std::visit(*this, item.value));
    return result;
  }

  Document operator()(const Json::Object& object) const {
    Document result = Document::object();
    for (const auto& [key, member] : object) result[key] = std::visit(*this, member.value);
    return result;
  }
};

template <class T>
const T& or_empty(const T* value) {
  static const T kEmpty{};
  return value != nullptr ? *value : kEmpty;
}

}  // namespace

Json Json::parse(std::string_view source, std::string_view what) {
  Builder builder(what);
  nlohmann::ordered_json::sax_parse(source.begin(), source.end(), &builder);
  return builder.take();
}

std::string Json::dump(int indent) const {
  return std::visit(Convert{}, value)
      .dump(indent, ' ', /*ensure_ascii=*/true, nlohmann::ordered_json::error_handler_t::replace);
}

const Json& Json::operator[](std::string_view key) const {
  const Object& members = or_empty(as<Object>());
  const auto found = std::ranges::find(members, key, &JsonMember::key);
  return or_empty(found == members.end() ? nullptr : &found->value);
}

bool Json::flag() const { return or_empty(as<bool>()); }
int64_t Json::integer() const { return or_empty(as<int64_t>()); }
const std::string& Json::string() const { return or_empty(as<std::string>()); }
const Json::Array& Json::items() const { return or_empty(as<Array>()); }

Json json_array(const std::vector<int64_t>& integers) {
  Json::Array items;
  for (const int64_t integer : integers) items.push_back({integer});
  return {std::move(items)};
}

}  // namespace rocd::cli
