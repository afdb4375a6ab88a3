// The last step of attention's sums, forward and backward: a factor for each row.
#pragma once

#include "gpu/core/wave.hpp"

namespace rocd::impl::gpu {

/// A row that sees no key is exactly 0, even if its zero weights have met a NaN in V.
ROCD_INLINE float normalised(float sum, float factor) {
  return factor == 0.0f ? 0.0f : sum * factor;
}

/// Writes kWidth sums from `column` on, as far as the row has columns.
template <int kWidth, class T>
ROCD_INLINE void store_normalised(T* row, int64_t stride, int column, int columns,
                                  const float* sums, float factor) {
  const int count = min(kWidth, columns - column);
  if (count == kWidth && stride == 1) {
    float scaled[kWidth];
#pragma unroll
    for (int i = 0; i < kWidth; ++i) scaled[i] = normalised(sums[i], factor);
    return store_narrowed<kWidth>(row + column, scaled);
  }
  for (int i = 0; i < count; ++i)
    row[(column + i) * stride] = narrow<T>(normalised(sums[i], factor));
}

}  // namespace rocd::impl::gpu
