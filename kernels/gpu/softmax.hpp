// The online softmax of one wave. Scores are held transposed, keys down and queries across, so a
// lane owns whole queries: their statistics need next to no exchange between lanes.
#pragma once

#include "gpu/attention_rows.hpp"
#include "gpu/cores.hpp"

namespace rocd::impl::gpu {

/// What a row needs in order to mask its scores and add its bias.
struct RowMask {
  int first_key;
  uint32_t key_count;
  int64_t bias_offset;
};

/// Good to a few ulp near zero too, where the exponential form cancels.
ROCD_INLINE float tanh(float x) {
  const float square = x * x;
  float series = fma(square, 62.0f / 2835.0f, -17.0f / 315.0f);
  series = fma(square, fma(square, series, 2.0f / 15.0f), -1.0f / 3.0f);
  const float far = fma(approximate_reciprocal(exp2(x * (2.0f * kLog2E)) + 1.0f), -2.0f, 1.0f);
  return square < 0.09f ? fma(x * square, series, x) : far;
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

  ROCD_INLINE explicit OnlineSoftmax(const AttentionArguments& arguments)
      : arguments_(arguments),
        problem_(arguments.problem),
        plain_(problem_.scale > 0.0f && problem_.softcap == 0.0f && !problem_.bias.data),
        unit_(plain_ ? problem_.scale : 1.0f) {
#pragma unroll
    for (SoftmaxState& state : states_) state = {-kInfinity, 0.0f};
  }

  /// Whether scores need nothing but a positive scale, which `update` folds into its exponent.
  [[nodiscard]] ROCD_INLINE bool plain() const { return plain_; }

  /// Applies softcap, bias and mask. Most tiles skip this, so it stays small: the loop handles the
  /// first row of fragments and then rotates them, as registers cannot be indexed.
  ROCD_INLINE void adjust(Scores& scores, const RowMask* masks, int first_key, int last_key) const {
    masks += pinned(Core::column());
    first_key += static_cast<int>(pinned(Core::row(0)));
    for (int pass = 0; pass < kHigh; ++pass, first_key += kFragmentRows) {
      Fragment band[kWide];
#pragma unroll
      for (int j = 0; j < kWide; ++j) band[j] = scores[0][j];
      if (!plain_) to_logits(band, masks, first_key, last_key);
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        const RowMask& mask = masks[j * Core::kColumns];
#pragma unroll
        for (int r = 0; r < Core::kRun; ++r) {
          const uint32_t key = first_key + r * Core::kRowStep;
          const bool seen = key - mask.first_key < mask.key_count;
          band[j][r] = seen ? band[j][r] : -kInfinity;
        }
#pragma unroll
        for (int i = 1; i < kHigh; ++i) scores[i - 1][j] = scores[i][j];
        scores[kHigh - 1][j] = band[j];
      }
    }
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

  ROCD_INLINE void to_logits(Fragment (&band)[kWide], const RowMask* masks, int first_key,
                             int last_key) const {
#pragma unroll
    for (Fragment& fragment : band) fragment *= problem_.scale;
    if (problem_.softcap != 0.0f) {
#pragma unroll
      for (Fragment& fragment : band) {
#pragma unroll
        for (int r = 0; r < Core::kRun; ++r) {
          fragment[r] = problem_.softcap * tanh(fragment[r] * arguments_.inverse_softcap);
        }
      }
    }
    if (!problem_.bias.data) return;
    if (kSame<T, float> || problem_.bias_type == ROCD_TYPE_F32) {
      add_bias<float>(band, masks, first_key, last_key);
    } else {
      add_bias<T>(band, masks, first_key, last_key);
    }
  }

  template <class Bias>
  ROCD_INLINE void add_bias(Fragment (&band)[kWide], const RowMask* masks, int first_key,
                            int last_key) const {
#pragma unroll
    for (int r = 0; r < Core::kRun; ++r) {
      const uint32_t key = min(first_key + r * Core::kRowStep, last_key);
      const Bias* column =
          static_cast<const Bias*>(problem_.bias.data) + key * problem_.bias.stride[3];
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        band[j][r] += widen(column[masks[j * Core::kColumns].bias_offset]);
      }
      if ((r + 1) * kWide % 8 == 0) keep_order();  // Each load needs two registers of address.
    }
  }

  const AttentionArguments& arguments_;
  const rocd_attention_problem& problem_;
  bool plain_;
  float unit_;                  ///< A logit is a score times this.
  SoftmaxState states_[kWide];  ///< In scores. The sums cover this lane's keys only.
};

}  // namespace rocd::impl::gpu
