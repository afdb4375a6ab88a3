// A call's causal mask or window, in the terms that vendors' kernels come in.
#pragma once

#include <rocm_dispatch/provider.h>

namespace rocd::impl {

/// The simplest mask that hides the same keys. A decoding step's causal mask hides none.
struct Mask {
  enum Kind {
    kNone,
    kTopLeft,      ///< Causal. Preferred where both alignments agree.
    kBottomRight,  ///< Causal.
    kWindow,
    kShiftedWindow  ///< Moves with lengths that only the device knows, so cannot be passed.
  };

  Kind kind = kNone;
  /// For kWindow, query i sees keys [i - left, i + right]. Either may be negative.
  int64_t left = 0, right = 0;
  bool square = false;        ///< Every sequence has as many keys as queries.
  bool keyless_rows = false;  ///< Of a dense problem. A packed one's are found on the device.
};

Mask simplest_mask(const rocd_attention_problem& args);

}  // namespace rocd::impl
