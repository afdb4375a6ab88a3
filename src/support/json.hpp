#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace rocd::impl {

using Json = nlohmann::ordered_json;

/// In linear time. Throws ROCD_INVALID_ARGUMENT, calling the text `what`, for bad syntax, a
/// repeated key or deep nesting.
Json parse_json(std::string_view content, std::string_view what, bool allow_comments = false);

/// ASCII only, so that a name from a file or device stays text wherever it is shown. A negative
/// indent gives one line.
std::string dump(const Json& json, int indent = 2);

/// For reading a document whose shape is known: what is missing is null, empty, 0 or false.
class JsonView {
 public:
  JsonView(const Json& json) : json_(&json) {}

  const Json& operator*() const { return *json_; }
  const Json* operator->() const { return json_; }
  JsonView operator[](std::string_view key) const;

  [[nodiscard]] bool is_null() const { return json_->is_null(); }
  [[nodiscard]] bool flag() const { return *json_ == true; }
  [[nodiscard]] bool is_integer() const;  ///< Of those that int64_t holds.
  [[nodiscard]] int64_t integer() const { return is_integer() ? json_->get<int64_t>() : 0; }
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] std::vector<JsonView> items() const;
  [[nodiscard]] std::string str() const { return dump(*json_, -1); }

 private:
  const Json* json_;
};

}  // namespace rocd::impl
