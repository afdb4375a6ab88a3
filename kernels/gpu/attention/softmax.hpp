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
    float tops[kWide];
    bool changed = false;
#pragma unroll
    for (int j = 0; j < kWide; ++j) {
      float top = states_[j].largest;
#pragma unroll
      for (int i = 0; i < kHigh * Core::kRun; ++i) {
        top = largest(top, scores[i / Core::kRun][j][i % Core::kRun]);
      }
      tops[j] = largest_of_lanes<Core::kColumns>(top);
      changed |= tops[j] != states_[j].largest;
    }
    // After the first few tiles, the largest logit seldom moves.
    if (any_lane(changed)) {
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        const float rescale = exp2((states_[j].largest - softmax_base(tops[j])) * to_exponent());
        states_[j] = {tops[j], states_[j].sum * rescale};
#pragma unroll
        for (int i = 0; i < kValueHigh; ++i) values[i][j] *= rescale;
      }
    }
#pragma unroll
    for (int j = 0; j < kWide; ++j) exponentiate(scores, j);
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
  [[nodiscard]] ROCD_INLINE float to_exponent() const { return unit_ * kLog2E; }

  [[nodiscard]] ROCD_INLINE float weight(float below_largest) const {
    return exp2(kBoost ? fma(below_largest, to_exponent(), float{kBoost})
                       : below_largest * to_exponent());
  }

  ROCD_INLINE void exponentiate(Scores& scores, int j) {
    using Pair = Vector<float, 2>;  // CDNA has packed additions.
    const float base = softmax_base(states_[j].largest);
    Pair sums = {states_[j].sum, 0.0f};
#pragma unroll
    for (int i = 0; i < kHigh; ++i) {
      const Fragment below = scores[i][j] - base;
#pragma unroll
      for (int r = 0; r < Core::kRun; r += 2) {
        const Pair weights = {weight(below[r]), weight(below[r + 1])};
        scores[i][j][r] = weights[0];
        scores[i][j][r + 1] = weights[1];
        sums += weights;
      }
    }
    // Left free, the additions sink below the next product and keep every weight in a register.
    states_[j].sum = pinned(sums[0] + sums[1]);
  }

  float unit_;
  SoftmaxState states_[kWide];  ///< In scores. The sums cover this lane's keys only.
};

}  // namespace rocd::impl::gpu
