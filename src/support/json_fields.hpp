// Structs to JSON and back. Each struct's fields are listed once, in a `fields` function that
// serves both ways. Renaming a field breaks stored files; a new one must be optional.
#pragma once

#include <utility>

#include "support/error.hpp"
#include "support/json.hpp"

namespace rocd::impl {

template <class Archive>
void fields(Archive& field, Reason& reason) {
  field("code", reason.code)("message", reason.message)("fix", reason.fix);
}

template <class T>
concept Optional = requires(T value) { value.has_value(); };
template <class T>
concept List = requires(T value) { value.emplace_back(); };
template <class T>
concept Parsed = requires(T value) { T::parse(value.str()); };

class JsonWriter {
 public:
  template <class T>
  static Json write(T& value) {
    if constexpr (std::is_same_v<T, std::string> || std::is_integral_v<T>) {
      return value;
    } else if constexpr (Parsed<T>) {
      return value.str();
    } else if constexpr (Optional<T>) {
      return value ? write(*value) : Json();
    } else if constexpr (List<T>) {
      Json list = Json::array();
      for (auto& item : value) list.push_back(write(item));
      return list;
    } else {
      JsonWriter writer;
      fields(writer, value);
      return std::move(writer.object_);
    }
  }

  template <class T>
  JsonWriter& operator()(const char* name, T& value) {
    object_[name] = write(value);
    return *this;
  }

 private:
  Json object_;
};

/// Throws ROCD_INVALID_ARGUMENT, naming the field.
class JsonReader {
 public:
  template <class T>
  static void read(const Json& json, const std::string& name, T& value) {
    const auto require = [&](bool holds, const char* what) {
      if (holds) return;
      reject("{} is {}; it must be {}", name,
             json.is_primitive() ? dump(json).substr(0, 80) : json.type_name(), what);
    };
    if constexpr (std::is_same_v<T, std::string>) {
      require(json.is_string(), "a string");
      value = json.get<std::string>();
    } else if constexpr (std::is_same_v<T, bool>) {
      require(json.is_boolean(), "true or false");
      value = json.get<bool>();
    } else if constexpr (std::is_integral_v<T>) {
      require(json.is_number_unsigned()
                  ? std::in_range<T>(json.get<uint64_t>())
                  : json.is_number_integer() && std::in_range<T>(json.get<int64_t>()),
              "a whole number in range");
      value = json.get<T>();
    } else if constexpr (Parsed<T>) {
      const auto parsed = T::parse(json.is_string() ? json.get<std::string>() : "");
      require(parsed.has_value(), "a version or target id");
      value = *parsed;
    } else if constexpr (Optional<T>) {
      if (!json.is_null()) read(json, name, value.emplace());
    } else if constexpr (List<T>) {
      require(json.is_array(), "a list");
      for (const Json& item : json) {
        const std::string place = text("{}[{}]", name, value.size());
        read(item, place, value.emplace_back());
      }
    } else {
      require(json.is_object(), "an object");
      JsonReader reader(json, name);
      fields(reader, value);
    }
  }

  template <class T>
  JsonReader& operator()(const char* name, T& value) {
    read(*JsonView(object_)[name], text("{}.{}", name_, name), value);
    return *this;
  }

 private:
  JsonReader(const Json& object, const std::string& name) : object_(object), name_(name) {}

  const Json& object_;
  const std::string& name_;
};

}  // namespace rocd::impl
