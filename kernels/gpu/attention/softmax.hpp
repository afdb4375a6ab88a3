// The online softmax of one wave. Scores are held transposed, keys down and queries across, so a
// lane owns whole queries: their statistics need next to no exchange between lanes.
#pragma once

#include "gpu/attention/logits.hpp"

namespace rocd::impl::gpu {

/// Stands in for the largest logit while there is none, since -inf - -inf is NaN.
ROCD_INLINE float softmax_base(float largest_logit) {
  return largest_logit == -kInfinity ? 0.0f : largest_logit;
}

template <class T, int kHigh, int kWide>
class OnlineSoftmax {
  using Core = CoreFor<T>;
  using Fragment = typename Core::Fragment;

 public:
  using Scores = Fragment[kHigh][kWide];

  /// Weights in f16 are raised by 2^kBoost. Over thousands of keys, those below f16's normal range
  /// can hold much of the sum, and some GPUs' multipliers take them for zero.
  static constexpr int kBoost = kSame<T, f16> ? 14 : 0;
  /// For the weighted values.
  static constexpr float kUnboost = 1.0f / (1 << kBoost);

  /// A logit is a score times `unit`, which is positive.
  ROCD_INLINE explicit OnlineSoftmax(float unit) : unit_(unit) {
#pragma unroll
    for (SoftmaxState& state : states_) state = {-kInfinity, 0.0f};
  }

  /// Turns scores into weights, and rescales the weighted values so far to match.
  template <int kValueHigh>
  ROCD_INLINE void update(Scores& scores, Fragment (&values)[kValueHigh][kWide]) {
    float tops[kWide], shifts[kWide];
    bool moves = false;
#pragma unroll
    for (int j = 0; j < kWide; ++j) {
      tops[j] = states_[j].largest;
#pragma unroll
      for (int i = 0; i < kHigh * Core::kRun; ++i) {
        tops[j] = largest(tops[j], scores[i / Core::kRun][j][i % Core::kRun]);
      }
      shifts[j] = fma(-states_[j].largest, to_exponent(), float{kBoost});
      moves |= !(__builtin_fabsf(shifts[j]) < kLargestShift) ||
               fma(tops[j], to_exponent(), shifts[j]) > kBoost + kHeadroom;
    }
    if (any_lane(moves)) {
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        const float top = largest_of_lanes<Core::kColumns>(tops[j]), base = softmax_base(top);
        const float rescale = exp2((states_[j].largest - base) * to_exponent());
        states_[j] = {top, states_[j].sum * rescale};
#pragma unroll
        for (int i = 0; i < kValueHigh; ++i) values[i][j] *= rescale;
#pragma unroll
        for (int i = 0; i < kHigh; ++i) scores[i][j] -= base;
        shifts[j] = kBoost;
      }
    }
#pragma unroll
    for (int j = 0; j < kWide; ++j) exponentiate(scores, j, shifts[j]);
  }

  /// Writes the state of each of the wave's rows.
  ROCD_INLINE void publish(SoftmaxState* states) const {
#pragma unroll
    for (int j = 0; j < kWide; ++j) {
      const float sum = sum_of_lanes<Core::kColumns>(states_[j].sum);
      if (Core::group() == 0) {
        states[j * Core::kColumns + Core::column()] = {states_[j].largest * unit_, sum * kUnboost};
      }
    }
  }

 private:
  /// A row keeps its base until a weight would pass 2^kHeadroom, so that few tiles rescale. f16 has
  /// little room above its boost.
  static constexpr float kHeadroom = kSame<T, f16> ? 1.9f : 8.0f;
  /// Up to here the base, in units of the exponent, is exact enough to be added by an FMA. A row
  /// beyond it subtracts the base first, on the path that rescales.
  static constexpr float kLargestShift = 256;

  [[nodiscard]] ROCD_INLINE float to_exponent() const { return unit_ * kLog2E; }

  ROCD_INLINE void exponentiate(Scores& scores, int j, float shift) {
    float sums[2] = {states_[j].sum, 0.0f};
#pragma unroll
    for (int i = 0; i < kHigh; ++i) {
#pragma unroll
      for (int r = 0; r < Core::kRun; ++r) {
        scores[i][j][r] = exp2(fma(scores[i][j][r], to_exponent(), shift));
        sums[r % 2] += scores[i][j][r];
      }
    }
    // Left free, the additions sink below the next product and keep every weight in a register.
    states_[j].sum = pinned(sums[0] + sums[1]);
  }

  float unit_;
  SoftmaxState states_[kWide];  ///< In scores. The sums cover this lane's keys only.
};

}  // namespace rocd::impl::gpu
