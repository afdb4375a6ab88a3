// The 4-bit formats that are a table of 16 values and a scale for each block: a row for each.
#pragma once

#include <rocm_dispatch/rocm_dispatch.h>

namespace rocd::impl {

struct Codebook {
  rocd_format_4bit format;
  char name[12];
  float values[16];  ///< By code. The largest magnitude is 1.
  /// Bit 3 of a code is the sign, and the thresholds are for magnitudes.
  bool has_sign_bit = false;
  /// Ascending. A value over the scale that strictly exceeds n of them has `codes[n]`. Left out,
  /// they are the midpoints.
  float thresholds[16] = {};
  /// What stands for 1 where the values are rounded to 16-bit integers.
  double integer_one = 32640;
  unsigned char codes[16] = {};

  [[nodiscard]] constexpr int threshold_count() const { return has_sign_bit ? 7 : 15; }

  /// The definition that every kernel must agree with.
  [[nodiscard]] constexpr unsigned encode(float scaled) const {
    const bool negates = has_sign_bit && scaled < 0;
    int exceeded = 0;
    for (const float threshold : thresholds) exceeded += (negates ? -scaled : scaled) > threshold;
    return codes[exceeded] | (negates ? 8 : 0);
  }

  /// Works out what a row leaves out.
  [[nodiscard]] constexpr Codebook completed() const {
    Codebook book = *this;
    const int count = threshold_count();
    for (int code = 0; code <= count; ++code) {
      int rank = 0;
      for (int other = 0; other <= count; ++other) rank += values[other] < values[code];
      book.codes[rank] = static_cast<unsigned char>(code);
    }
    const bool by_midpoints = thresholds[0] == thresholds[1];
    for (int i = 0; i < 16; ++i) {
      if (i >= count) {
        book.thresholds[i] = __builtin_inff();
      } else if (by_midpoints) {
        book.thresholds[i] = (values[book.codes[i]] + values[book.codes[i + 1]]) / 2;
      }
    }
    return book;
  }
};

// In the order of their numbers, from 1.
//
// The thresholds of NF4 and FP4 are bitsandbytes' literals, and not exact midpoints. Every figure
// is rounded straight from decimal to f32: going through a double would change codes.
// clang-format off
inline constexpr Codebook kCodebooks[] = {
    Codebook{ROCD_FORMAT_NF4, "nf4",
             {-1.0f, -0.6961928009986877f, -0.5250730514526367f, -0.39491748809814453f,
              -0.28444138169288635f, -0.18477343022823334f, -0.09105003625154495f, 0.0f,
              0.07958029955625534f, 0.16093020141124725f, 0.24611230194568634f,
              0.33791524171829224f, 0.44070982933044434f, 0.5626170039176941f,
              0.7229568362236023f, 1.0f},
             /*has_sign_bit=*/false,
             {-0.8480964004993439f, -0.6106329262256622f, -0.4599952697753906f,
              -0.33967943489551544f, -0.23460740596055984f, -0.13791173323988914f,
              -0.045525018125772476f, 0.03979014977812767f, 0.1202552504837513f,
              0.2035212516784668f, 0.2920137718319893f, 0.3893125355243683f, 0.5016634166240692f,
              0.6427869200706482f, 0.8614784181118011f},
             // With this, no value moves by 2^-14 of itself.
             30523}.completed(),
    // This is not the OCP E2M1 format.
    Codebook{ROCD_FORMAT_FP4, "fp4",
             {0.0f, 0.005208333333f, 0.66666667f, 1.0f, 0.33333333f, 0.5f, 0.16666667f, 0.25f,
              -0.0f, -0.005208333333f, -0.66666667f, -1.0f, -0.33333333f, -0.5f, -0.16666667f,
              -0.25f},
             /*has_sign_bit=*/true,
             {0.00260417f, 0.0859375f, 0.20833333f, 0.29166667f, 0.4166667f, 0.583333f,
              0.8333333f}}.completed(),
};
// clang-format on

inline constexpr int kCodebookCount = sizeof kCodebooks / sizeof kCodebooks[0];

constexpr const Codebook& codebook_of(rocd_format_4bit format) { return kCodebooks[format - 1]; }

static_assert(
    [] {
      for (int row = 0; row < kCodebookCount; ++row) {
        const Codebook& book = kCodebooks[row];
        const float lowest = book.values[book.codes[0]];
        const float highest = book.values[book.codes[book.threshold_count()]];
        if (book.format != row + 1 || (-lowest > highest ? -lowest : highest) != 1) return false;
      }
      return true;
    }(),
    "rows are in the order of their numbers, and the largest magnitude of each is 1");

// The reciprocal of a subnormal absmax may overflow, so such a block is first scaled up, exactly.
inline constexpr float kTinyAbsmax = 0x1p-126f;
inline constexpr float kTinyBoost = 0x1p64f;

}  // namespace rocd::impl
