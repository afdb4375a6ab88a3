// exp and tanh to within a few ulps, for the ranges that a softmax needs. NaN gives NaN.
#pragma once

#include <numbers>

#include "cpu/vector/vector.hpp"

namespace rocd::impl::cpu {

// exp(x) = power * (1 + excess), where `power` is a power of two.
struct Exponential {
  Floats power, excess;
};

// Below this, exp is close to being subnormal, and subnormals are slow.
inline constexpr float kLeastExponent = -86.0f;

ROCD_INLINE Exponential split_exp(Floats x) {
  // Adding this leaves the nearest integer, with f32's exponent bias, in the low bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  // A least-squares fit of (2^f - 1) / f at Chebyshev nodes in [-1/2, 1/2].
  constexpr float kSeries[] = {0.00015461448f, 0.0013390867f, 0.009618057f,
                               0.05550357f,    0.2402265f,    0.6931472f};
  const Floats log2e = splat(std::numbers::log2e_v<float>);
  const Floats rounded = mul_add(x, log2e, splat(kRounder));
  const Floats fraction = mul_add(x, log2e, kRounder - rounded);
  Floats series = splat(kSeries[0]);
  ROCD_UNROLL
  for (int i = 1; i < 6; ++i) series = mul_add(series, fraction, splat(kSeries[i]));
  return {std::bit_cast<Floats>(std::bit_cast<Words>(rounded) << 23), series * fraction};
}

// For x <= 0. Exactly 1 at 0, and exactly 0 below kLeastExponent.
ROCD_INLINE Floats exp_nonpositive(Floats x) {
  const auto [power, excess] = split_exp(x);
  return x < kLeastExponent ? Floats{} : mul_add(power, excess, power);
}

ROCD_INLINE Floats tanh(Floats x) {
  const Floats exponent = -2.0f * abs(x);
  const auto [power, excess] =
      split_exp(exponent < kLeastExponent ? splat(kLeastExponent) : exponent);
  const Floats exp_minus_one = mul_add(power, excess, power - 1.0f);
  const Floats magnitude = exp_minus_one / (-2.0f - exp_minus_one);
  return x < 0.0f ? -magnitude : magnitude;
}

}  // namespace rocd::impl::cpu
