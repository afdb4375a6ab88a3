#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace rocd::impl {

using Shape = std::vector<int64_t>;

/// Values by name, as text. It remembers what was asked for, so that a misspelt name is an error
/// rather than a silently different call. Each reader throws ROCD_INVALID_ARGUMENT, for a missing
/// key too.
class NamedValues {
 public:
  using Values = std::map<std::string, std::string>;

  /// `noun` is what messages call one.
  explicit NamedValues(const char* noun = "option", Values given = {})
      : values(std::move(given)), noun_(noun) {}

  Values values;

  bool has(const std::string& key);

  /// T is int64_t, float or double. The value is finite.
  template <class T>
  T number(const std::string& key);

  /// At least 1.
  int64_t size(const std::string& key, std::optional<int64_t> otherwise = {});

  /// "N,K", with or without Python's brackets; or, if `may_have_experts`, "E,N,K".
  Shape matrix_shape(const std::string& key, bool may_have_experts = false);

  /// Ignores letter case, since Python spells `True` with a capital.
  std::size_t index_among(const std::string& key, std::span<const char* const> names);

  /// False if absent.
  bool flag(const std::string& key, const char* yes = "true", const char* no = "false");

  const std::string& operator[](const std::string& key);

  /// Sets a value that follows from the others, and so may not be given.
  void derive(const std::string& key, std::string value);

  void reject_unread() const;

 private:
  [[noreturn]] void expected(const std::string& key, const std::string& what);

  const char* noun_;
  std::set<std::string> asked_;
};

}  // namespace rocd::impl
