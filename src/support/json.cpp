#include "support/json.hpp"

#include <algorithm>
#include <utility>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

/// Receives the parser's events. nlohmann's own builders keep the last of two equal keys, and take
/// quadratic time over a wide object.
class Builder {
 public:
  explicit Builder(std::string_view what) : what_(what) {}

  Json take() { return std::move(open_.front().values.front()); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool end_array() { return add(close().values); }
  bool start_object(std::size_t /*size*/) { return open(); }

  bool key(std::string& name) {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_object() {
    auto [keys, values] = close();
    Json::object_t object;
    object.reserve(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i)
      object.emplace_back(keys[i], std::move(values[i]));
    std::ranges::sort(keys);
    if (const auto repeated = std::ranges::adjacent_find(keys); repeated != keys.end()) {
      reject("{} has the key {} twice", what_, quote(*repeated));
    }
    return add(std::move(object));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const std::exception& why) {
    constexpr std::size_t kLongest = 300;
    const std::string_view message = why.what();
    reject("{} is not valid JSON: {}", what_,
           printable(message.substr(message.find(']') + 2, kLongest)));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool open() {
    constexpr std::size_t kDeepest = 32;
    if (open_.size() > kDeepest) {
      reject("{} is nested more than {} levels deep", what_, kDeepest);
    }
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  bool add(Json value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  std::string_view what_;
  std::vector<Container> open_{1};
};

}  // namespace

Json parse_json(std::string_view content, std::string_view what, bool allow_comments) {
  // The parser would take a NUL for the end.
  if (content.find('\0') != content.npos) {
    reject("{} is not valid JSON: it holds a NUL byte, so it is not UTF-8 text", what);
  }
  Builder builder(what);
  Json::sax_parse(content.begin(), content.end(), &builder, Json::input_format_t::json,
                  /*strict=*/true, allow_comments);
  return builder.take();
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

JsonView JsonView::operator[](std::string_view key) const {
  static const Json kNull;
  const auto found = json_->find(std::string(key));
  return found != json_->end() ? *found : kNull;
}

bool JsonView::is_integer() const {
  return json_->is_number_unsigned() ? std::in_range<int64_t>(json_->get<uint64_t>())
                                     : json_->is_number_integer();
}

const std::string& JsonView::string() const {
  static const std::string kEmpty;
  return json_->is_string() ? json_->get_ref<const std::string&>() : kEmpty;
}

std::vector<JsonView> JsonView::items() const {
  return json_->is_array() ? std::vector<JsonView>(json_->begin(), json_->end())
                           : std::vector<JsonView>();
}

}  // namespace rocd::impl
