#include "ops/problem_class.hpp"

#include "ops/operation.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

/// These follow from the sizes and the other features.
constexpr uint32_t kImplied = ROCD_FEATURE_OTHER_FORMAT | ROCD_FEATURE_LARGE_HEAD |
                              ROCD_FEATURE_SOFTCAP_BACKWARD | ROCD_FEATURE_SINKS_BACKWARD |
                              ROCD_FEATURE_WINDOWED_PAGES;

/// A deterministic call has the class of any other, so that explanations can say what it ignores.
uint32_t class_features(const Problem& problem) {
  return problem.features & ~(kImplied | ROCD_FEATURE_DETERMINISTIC | ROCD_FEATURE_DEVICE_OFFSET);
}

std::string in_words(const Problem& problem, Classifier::Words words, int threads,
                     uint32_t features) {
  Classifier traits(words);
  traits.parts = {text("{} {}", op_name(problem.op), type_name(problem.type))};
  if (threads > 0) traits.parts.push_back(text("{} thread{}", threads, threads > 1 ? "s" : ""));
  operation_of(problem.op).classify(problem, traits);
  if (features != 0) traits.parts.push_back("with " + feature_names(features));
  return join(traits.parts);
}

}  // namespace

void Classifier::say(const char* name, int64_t value, bool as_range) {
  const uint64_t most = as_range ? uint64_t{1} << bucket_of(value) : value;
  parts.push_back(as_range && most > 2 ? text("{} {}-{}", name, most / 2 + 1, most)
                                       : text("{} {}", name, most));
}

uint64_t class_key(const Problem& problem, int threads) {
  Classifier traits(Classifier::Words::kNone, uint64_t{class_features(problem)} << 13 | threads);
  operation_of(problem.op).classify(problem, traits);
  // With room to spare, so that a new operation or type changes no stored key.
  const uint64_t kind = (traits.exact_bits * 32 + problem.op) * 8 + problem.type;
  return std::rotl(kind * 0x9e3779b97f4a7c15, 32) ^ traits.size_bits * 0xc2b2ae3d27d4eb4f;
}

std::string class_name(const Problem& problem, int threads) {
  return in_words(problem, Classifier::Words::kClass, threads, class_features(problem));
}

std::string summary(const Problem& problem) {
  return in_words(problem, Classifier::Words::kSummary, 0, problem.features & ~kImplied);
}

}  // namespace rocd::impl
