#pragma once

#include <cstdint>

#include "cases/case_file.hpp"

namespace rocd::cli {

using impl::Expectation;
using impl::Shape;
using impl::StoredTensor;

struct Comparison {
  int64_t mismatches = 0;
  double max_error = 0;  ///< Infinite if a NaN or an infinity is out of place.
  Shape worst_index;     ///< These three are set if there is a mismatch.
  double worst_value = 0;
  double worst_expected = 0;
};

/// NaN matches NaN, and an infinity only itself.
Comparison compare(const StoredTensor& actual, const Expectation& expected);

}  // namespace rocd::cli
