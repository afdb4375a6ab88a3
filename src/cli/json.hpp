// A JSON value. nlohmann-json parses and prints it, in json.cpp alone, as it is slow to compile.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace rocd::cli {

struct JsonMember;

struct Json {
  using Array = std::vector<Json>;
  using Object = std::vector<JsonMember>;

  static constexpr std::size_t kMaxDepth = 32;

  /// Rejects bad syntax, repeated keys and deeper nesting, calling the text `what`.
  static Json parse(std::string_view source, std::string_view what);

  /// ASCII only. A negative indent gives one line.
  [[nodiscard]] std::string dump(int indent = -1) const;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&value);
  }

  // For documents whose shape is known: what is missing reads as null, empty, 0 or false.
  const Json& operator[](std::string_view key) const;
  [[nodiscard]] bool is_null() const { return as<std::monostate>() != nullptr; }
  [[nodiscard]] bool flag() const;
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] const std::string& string() const;
  [[nodiscard]] const Array& items() const;

  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object> value;
};

struct JsonMember {
  std::string key;
  Json value;
};

Json json_array(const std::vector<int64_t>& integers);

}  // namespace rocd::cli
