#pragma once

#include "cpu/core/matrix.hpp"
#include "cpu/vector/exponential.hpp"

namespace rocd::impl::cpu {

// A cap of 0 is none. Works on whole vectors. `slopes`, if given, gets the derivatives.
inline void apply_softcap(float cap, Buffer<float> scores, int64_t rows, int64_t columns,
                          Buffer<float> slopes = {}) {
  if (cap == 0) return;
  for (int64_t r = 0; r < rows; ++r) {
    float* row = scores.row(r);
    for (int64_t c = 0; c < columns; c += kLanes) {
      const Floats ratio = tanh(load(row + c) / cap);
      store(cap * ratio, row + c);
      if (slopes.data) store((1.0f - ratio) * (1.0f + ratio), slopes.row(r) + c);
    }
  }
}

}  // namespace rocd::impl::cpu
