// Quantizing to MXFP4 and to affine int4, with the same bits on every device.
#pragma once

#include "common/checkpoint.hpp"

namespace rocd::impl {

/// pack-quantized keeps the zero points of this many rows in one word.
inline constexpr int kQuantizedRows = 8;

struct ValueRange {
  float lowest = 0, highest = 0;  ///< They include 0, so that it has a code.
  bool is_finite = true;

  template <class Read>
  ROCD_ANYWHERE ValueRange(Read read, int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      const float value = read(k);
      lowest = value < lowest ? value : lowest;
      highest = value > highest ? value : highest;
      is_finite &= __builtin_fabsf(value) < __builtin_inff();
    }
  }

  [[nodiscard]] ROCD_ANYWHERE float magnitude() const {
    return -lowest > highest ? -lowest : highest;
  }
};

/// As OCP's MX specification: the largest magnitude falls in [4, 8), and ties go to the even code.
template <class Read>
ROCD_ANYWHERE void quantize_mxfp4(const rocd_weight_matrix& out, int64_t expert, int64_t row,
                                  int64_t block, Read read) {
  const ValueRange range(read, 32 * block, 32 * block + 32);
  const uint32_t exponent = __builtin_bit_cast(uint32_t, range.magnitude()) & 0x7f800000;
  const uint32_t power =
      __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, exponent) / 4) >> 23;
  stored<uint8_t>(out.scales, expert, row, block) = range.is_finite ? power : 255;
  const float factor = __builtin_bit_cast(float, (254 - power) << 23);
  const auto encode = [&](int64_t k) -> uint32_t {
    const float value = read(k), m = __builtin_fabsf(value) * factor;
    const int code = (m > 0.25f) + (m >= 0.75f) + (m > 1.25f) + (m >= 1.75f) + (m > 2.5f) +
                     (m >= 3.5f) + (m > 5.0f);
    return range.is_finite ? code | __builtin_bit_cast(uint32_t, value) >> 31 << 3 : 0;
  };
  for (int64_t byte = 0; byte < 16; ++byte) {
    const int64_t k = 32 * block + 2 * byte;
    stored<uint8_t>(out.codes, expert, row, block, byte) = encode(k) | encode(k + 1) << 4;
  }
}

/// With compressed-tensors' ranges. Returns the zero point.
template <class Read, class StoreScale>
ROCD_ANYWHERE uint32_t quantize_int4(const rocd_weight_matrix& out, int64_t expert, int64_t row,
                                     int64_t group, Read read, StoreScale store_scale) {
  const int64_t begin = group * out.group_size;
  const int64_t end = out.k - begin > out.group_size ? begin + out.group_size : out.k;
  const ValueRange range(read, begin, end);
  const float wanted =
      out.has_zeros != 0 ? range.highest / 15 - range.lowest / 15 : range.magnitude() / 7.5f;
  float scale = store_scale(range.is_finite ? wanted : __builtin_nanf(""));
  if (scale == __builtin_inff()) scale = store_scale(__builtin_nanf(""));
  const auto encode = [&](float value, float zero_point) {
    constexpr float kRounder = 0x1.8p23f;
    const float steps = scale > 0 ? value / scale + kRounder - kRounder : 0;
    const float code = steps + zero_point;
    return static_cast<uint32_t>(code < 0 ? 0 : code > 15 ? 15 : code);
  };
  const uint32_t zero_point = out.has_zeros != 0 ? encode(-range.lowest, 0) : 8;
  for (int64_t k = begin; k < end; k += 8) {
    uint32_t word = 0;
    for (int i = 0; i < 8 && k + i < end; ++i) {
      word |= encode(read(k + i), static_cast<float>(zero_point)) << 4 * i;
    }
    stored<uint32_t>(out.codes, expert, row, k / 8) = word;
  }
  return zero_point;
}

/// One group of the kQuantizedRows rows from `first_row`. `read(row, column)` gives a value, and
/// `store_scale(at, scale)` rounds a scale into element `at` of `out.scales` and returns it.
template <class Read, class StoreScale>
ROCD_ANYWHERE void quantize_group(const rocd_weight_matrix& out, int64_t expert, int64_t first_row,
                                  int64_t group, Read read, StoreScale store_scale) {
  uint32_t zero_points = 0;
  for (int64_t row = first_row; row < first_row + kQuantizedRows && row < out.n; ++row) {
    const auto read_row = [&](int64_t column) { return read(row, column); };
    if (out.format == ROCD_WEIGHTS_MXFP4) {
      quantize_mxfp4(out, expert, row, group, read_row);
      continue;
    }
    const int64_t* stride = out.scales.stride;
    const int64_t at = expert * stride[0] + row * stride[1] + group * stride[2];
    zero_points |= quantize_int4(out, expert, row, group, read_row,
                                 [&](float scale) { return store_scale(at, scale); })
                   << 4 * (row - first_row);
  }
  if (out.has_zeros != 0) {
    stored<uint32_t>(out.zeros, expert, first_row / kQuantizedRows, group) = zero_points;
  }
}

}  // namespace rocd::impl
