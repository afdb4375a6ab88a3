#include "cli/compare.hpp"

#include <cmath>

namespace rocd::cli {
namespace {

double distance(double actual, double expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  const double difference = std::abs(actual - expected);
  return std::isnan(difference) ? INFINITY : difference;
}

Shape index_of(int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t d = shape.size(); d-- > 0; position /= shape[d]) index[d] = position % shape[d];
  return index;
}

}  // namespace

Comparison compare(const StoredTensor& actual, const Expectation& expected) {
  Comparison result;
  int64_t worst = 0;
  for (int64_t i = 0; i < actual.count(); ++i) {
    const double error = distance(actual.at(i), expected.values.at(i));
    if (error > expected.atol) ++result.mismatches;
    if (error > result.max_error) {
      result.max_error = error;
      worst = i;
    }
  }
  if (result.mismatches > 0) {
    result.worst_index = index_of(worst, actual.shape);
    result.worst_value = actual.at(worst);
    result.worst_expected = expected.values.at(worst);
  }
  return result;
}

}  // namespace rocd::cli
