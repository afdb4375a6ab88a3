// Problems so alike that one provider is the fastest for all: the same types, head sizes, features
// and layout, and sizes between the same powers of two. It decides speed only. Whether a provider
// can serve is asked anew for each call.
#pragma once

#include <vector>

#include "ops/problem.hpp"

namespace rocd::impl {

/// Takes an operation's list of what sets classes apart, for keys, names and summaries alike.
class Classifier {
 public:
  enum class Words { kNone, kClass, kSummary };

  explicit Classifier(Words words, uint64_t start = 0) : exact_bits(start), words_(words) {}

  /// By range.
  void size(const char* name, int64_t value) {
    size_bits = size_bits << 7 | bucket_of(value);
    if (words_ != Words::kNone) say(name, value, words_ == Words::kClass);
  }

  /// Likewise, but absent unless above 0.
  void optional_size(const char* name, int64_t value) {
    size_bits = size_bits << 7 | (value > 0 ? bucket_of(value) + 1 : 0);
    if (words_ == Words::kClass && value > 0) say(name, value, /*as_range=*/true);
  }

  /// Below 1024.
  void exact_size(const char* name, int64_t value) {
    exact_bits = exact_bits << 10 | value;
    if (words_ != Words::kNone) say(name, value, /*as_range=*/false);
  }

  void flag(const char* name, bool value) {
    exact_bits = exact_bits << 1 | (value ? 1 : 0);
    if (words_ == Words::kClass && value) parts.emplace_back(name);
  }

  /// One of a list that may grow. A class's name leaves out the first.
  void choice(const char* name, int index) {
    flag(name, index != 0);
    if (index > 1) size_bits ^= uint64_t{0x9e3779b97f4a7c15} * index;
    if (words_ == Words::kSummary) parts.emplace_back(name);
  }

  /// For a trait that came after keys were stored. It leaves the keys of problems without it as
  /// they are. `number` is its own among an operation's.
  void later_trait(const char* name, uint64_t number, bool in_summary = false) {
    size_bits ^= uint64_t{0xd6e8feb86659fd93} << number;
    if (words_ == Words::kClass || (in_summary && words_ != Words::kNone)) parts.emplace_back(name);
  }

  uint64_t exact_bits, size_bits = 0;
  std::vector<std::string> parts;

 private:
  /// The n for which a size is at most 2^n and more than half of that.
  static int bucket_of(int64_t size) {
    return size <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<uint64_t>(size - 1)));
  }

  void say(const char* name, int64_t value, bool as_range);

  Words words_;
};

inline bool has_column_gaps(const rocd_view& view) { return view.stride[3] > 1; }

/// `threads` is 0 for a GPU. Keys are stored: if they change, so must kTuningFormat.
uint64_t class_key(const Problem& problem, int threads);

/// "gemm f32, 2 threads, batch 1, M 513-1024, N 33-64, K 2, b by columns"
std::string class_name(const Problem& problem, int threads);

}  // namespace rocd::impl
