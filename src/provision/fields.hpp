// Strict reading of the JSON documents, with messages that say where the fault is.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "provision/package.hpp"
#include "support/json.hpp"

namespace rocd::impl::provision {

/// One JSON object. Every accessor refuses a value of the wrong type.
class Fields {
 public:
  /// Refuses a document whose `version_key` is not 1.
  static Fields parse(std::string_view content, const std::string& file, const char* version_key);
  static Fields open(const std::string& path, const char* version_key);

  /// Refuses any other key, since a mistyped one would otherwise be ignored.
  void allow(std::initializer_list<const char*> keys) const;

  [[nodiscard]] bool has(const char* key) const;
  [[nodiscard]] std::string string(const char* key) const;
  [[nodiscard]] uint64_t number(const char* key) const;
  [[nodiscard]] Fields object(const char* key) const;
  [[nodiscard]] std::vector<Fields> objects(const char* key) const;

  /// Empty if the key is absent.
  [[nodiscard]] std::string optional_string(const char* key) const;
  [[nodiscard]] std::vector<std::string> optional_strings(const char* key) const;

  /// "app.lock: packages[0].name"
  [[nodiscard]] std::string place(std::string_view key) const;

 private:
  Fields(std::shared_ptr<const Json> value, std::string prefix)
      : value_(std::move(value)), prefix_(std::move(prefix)) {}

  [[nodiscard]] const Json& at(const char* key) const;
  [[nodiscard]] Fields nested(const Json& value, const std::string& where) const;

  std::shared_ptr<const Json> value_;
  std::string prefix_;
};

/// Reads "url" (appended to `base` unless it is absolute), "sha256", "format" and "only".
Archive read_archive(const Fields& fields, const std::string& base);

}  // namespace rocd::impl::provision
