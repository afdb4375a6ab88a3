#pragma once

#include "common/elements.hpp"

namespace rocd {

/// Below this square of its argument, tanh's exponential form cancels.
inline constexpr float kTanhSeriesLimit = 0.09F;

/// Good to a few ulp there.
ROCD_PER_THREAD float tanh_series(float x) {
  const float square = x * x;
  float series = __builtin_fmaf(square, 62.0F / 2835.0F, -17.0F / 315.0F);
  series = __builtin_fmaf(square, __builtin_fmaf(square, series, 2.0F / 15.0F), -1.0F / 3.0F);
  return __builtin_fmaf(x * square, series, x);
}

}  // namespace rocd
