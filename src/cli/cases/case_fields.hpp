#pragma once

#include <initializer_list>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/cases/safetensors.hpp"

namespace rocd::cli {

/// A case's tensors and metadata, by name. It remembers what was asked for, so that a misspelt
/// option is an error rather than a silently different call.
class CaseFields {
 public:
  explicit CaseFields(Safetensors contents) : contents_(std::move(contents)) {}

  const StoredTensor* optional_tensor(const std::string& name);
  const StoredTensor& tensor(const std::string& name, std::size_t min_rank = 0,
                             std::size_t max_rank = ROCD_MAX_RANK);

  /// Each reader of metadata below requires its key; ask this first for one that is optional.
  bool has(const std::string& key);

  /// T is int64_t, float or double. The value is finite.
  template <class T>
  T number(const std::string& key);
  int64_t positive(const std::string& key);

  /// "N,K", with or without Python's brackets.
  Shape matrix_shape(const std::string& key);

  /// Ignores letter case, since Python spells `True` with a capital.
  std::size_t index_among(const std::string& key, const std::vector<std::string>& names);

  template <class T>
  T choice(const std::string& key, std::initializer_list<std::pair<const char*, T>> options) {
    std::vector<std::string> names;
    for (const auto& option : options) names.emplace_back(option.first);
    return options.begin()[index_among(key, names)].second;
  }

  /// False if absent.
  bool flag(const std::string& key);

  void reject_unread();

 private:
  const std::string& value(const std::string& key);

  Safetensors contents_;
  std::set<std::string> known_tensors_, known_keys_;
};

}  // namespace rocd::cli
