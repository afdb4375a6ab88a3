#pragma once

#include <cstdint>
#include <numeric>

#include "framework/reference/reference.hpp"

namespace rocd::reference {

/// Rounds as an accumulator does: only f64 arithmetic sums in more than f32.
inline double accumulated(Type arithmetic, double value) {
  return arithmetic == Type::f64 ? value : static_cast<float>(value);
}

inline double dot(Type arithmetic, const double* a, const double* b, int64_t count) {
  if (arithmetic == Type::f64) return std::inner_product(a, a + count, b, 0.0);
  float sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<float>(a[i] * b[i]);
  return sum;
}

}  // namespace rocd::reference
