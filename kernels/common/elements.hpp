// One element at a time, of a type that is known only at run time. For rare paths on a GPU.
#pragma once

#include "common/types.hpp"

#ifdef __HIP__
#define ROCD_PER_THREAD __attribute__((device, always_inline)) inline
#else
#define ROCD_PER_THREAD inline
#endif

namespace rocd {

static_assert(impl::kTypeCount == 4, "a new type needs a branch in each function here");

ROCD_PER_THREAD float load_element(const void* data, rocd_type type, int64_t at) {
  if (type == ROCD_TYPE_F32) return static_cast<const float*>(data)[at];
  if (type == ROCD_TYPE_F16) return static_cast<const _Float16*>(data)[at];
  const unsigned bits = static_cast<const uint16_t*>(data)[at];
  return __builtin_bit_cast(float, bits << 16);
}

ROCD_PER_THREAD void store_element(void* data, rocd_type type, int64_t at, float value) {
  if (type == ROCD_TYPE_F32) {
    static_cast<float*>(data)[at] = value;
  } else if (type == ROCD_TYPE_F16) {
    static_cast<_Float16*>(data)[at] = static_cast<_Float16>(value);
  } else {
    const auto bits = __builtin_bit_cast(unsigned, value);
    const unsigned to_nearest_even = __builtin_isnan(value) ? 0 : 0x7fff + ((bits >> 16) & 1);
    static_cast<uint16_t*>(data)[at] = static_cast<uint16_t>((bits + to_nearest_even) >> 16);
  }
}

}  // namespace rocd
