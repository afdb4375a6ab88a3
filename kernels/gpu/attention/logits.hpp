// What attention's options do to a wave's scores: softcap, bias, mask and dropout. A lane owns
// whole columns, and the kernel sweeps along the rows. Either may be the keys.
#pragma once

#include "common/dropout.hpp"
#include "gpu/attention/sequence.hpp"
#include "gpu/core/matrix_cores.hpp"

namespace rocd::impl::gpu {

/// Which swept positions a column sees, and where its bias starts.
struct ColumnMask {
  int first;
  uint32_t count;
  int64_t bias_offset;
};

/// Where a tile of scores lies along the sweep.
struct SweptSpan {
  int first;
  int last;  ///< Of the whole sweep. No bias is read beyond it.
  int64_t bias_offset, bias_stride;
};

/// Good to a few ulp near zero too, where the exponential form cancels.
ROCD_INLINE float tanh(float x) {
  const float square = x * x;
  float series = fma(square, 62.0f / 2835.0f, -17.0f / 315.0f);
  series = fma(square, fma(square, series, 2.0f / 15.0f), -1.0f / 3.0f);
  const float far = fma(approximate_reciprocal(exp2(x * (2.0f * kLog2E)) + 1.0f), -2.0f, 1.0f);
  return square < 0.09f ? fma(x * square, series, x) : far;
}

ROCD_INLINE dropout::HeadMask dropout_mask(const rocd_attention_problem& problem,
                                           const Sequence& sequence, uint32_t head) {
  // Keeps the hashing in scalar registers.
  const uint64_t loaded = dropout::offset_of(problem);
  const uint64_t offset = uint64_t{uniform(static_cast<uint32_t>(loaded >> 32))} << 32 |
                          uniform(static_cast<uint32_t>(loaded));
  return dropout::head_mask(dropout::call_key(problem.dropout_seed, offset),
                            sequence.index * problem.heads_q + head);
}

template <class T, int kHigh, int kWide, bool kSoftcap>
class Logits {
  using Core = CoreFor<T>;
  using Fragment = typename Core::Fragment;
  using Band = Fragment[kWide];

 public:
  using Scores = Fragment[kHigh][kWide];

  ROCD_INLINE explicit Logits(const rocd_attention_problem& problem)
      : problem_(problem),
        plain_(problem.scale > 0.0f && problem.softcap == 0.0f && !problem.bias.data),
        unit_(plain_ ? problem.scale : 1.0f) {}

  /// Whether scores need nothing but a positive scale, which can be folded into an exponent.
  [[nodiscard]] ROCD_INLINE bool plain() const { return plain_; }

  /// A logit is an adjusted score times this.
  [[nodiscard]] ROCD_INLINE float unit() const { return unit_; }

  /// Applies softcap, bias and mask. Plain scores that the mask leaves whole can skip it.
  ROCD_INLINE void adjust(Scores& scores, const ColumnMask* masks, SweptSpan span,
                          float inverse_softcap = 0.0f) const {
    const uint32_t lane = thread_index_here() % kWave;
    masks += lane % Core::kColumns;
    span.first += static_cast<int>(Core::row(0, lane));
    for_each_band(scores, [&](Band& band) {
      if (!plain_) to_logits(band, masks, span, inverse_softcap);
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        const ColumnMask& mask = masks[j * Core::kColumns];
#pragma unroll
        for (int r = 0; r < Core::kRun; ++r) {
          const uint32_t position = span.first + r * Core::kRowStep;
          band[j][r] = position - mask.first < mask.count ? band[j][r] : -kInfinity;
        }
      }
      span.first += kFragmentRows;
    });
  }

  /// Zeroes what dropout drops. The draw is symmetric, so `mask`'s rows can be our columns, and its
  /// keys our rows, whichever of them are the queries.
  static ROCD_INLINE void drop(Scores& values, dropout::HeadMask mask, uint32_t threshold,
                               uint32_t first_column, uint32_t first_row) {
    const uint32_t lane = thread_index_here() % kWave;
    uint32_t of_columns[kWide];
#pragma unroll
    for (int j = 0; j < kWide; ++j) {
      of_columns[j] = mask.of_row(first_column + j * Core::kColumns + lane % Core::kColumns);
    }
    const uint32_t address = Core::row(0, lane) * 4;
    for_each_band(values, [&](Band& band) {
      // The lanes share out the rows' hashes, whose multiplications run at a quarter of the rate.
      const uint32_t of_lane = mask.of_key(first_row + lane);
#pragma unroll
      for (int r = 0; r < Core::kRun; ++r) {
        const uint32_t of_row = read_lane(address + r * Core::kRowStep * 4, of_lane);
#pragma unroll
        for (int j = 0; j < kWide; ++j) {
          band[j][r] = dropout::draw(of_columns[j], of_row) < threshold ? 0.0f : band[j][r];
        }
      }
      first_row += kFragmentRows;
    });
  }

 private:
  /// Most calls skip these paths, so they stay small: the loop handles the first row of fragments
  /// and then rotates them, as registers cannot be indexed.
  template <class Action>
  static ROCD_INLINE void for_each_band(Scores& scores, Action action) {
    for (int pass = 0; pass < kHigh; ++pass) {
      Band band;
#pragma unroll
      for (int j = 0; j < kWide; ++j) band[j] = scores[0][j];
      action(band);
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
#pragma unroll
        for (int i = 1; i < kHigh; ++i) scores[i - 1][j] = scores[i][j];
        scores[kHigh - 1][j] = band[j];
      }
    }
  }

  ROCD_INLINE void to_logits(Band& band, const ColumnMask* masks, const SweptSpan& span,
                             float inverse_softcap) const {
#pragma unroll
    for (Fragment& fragment : band) fragment *= problem_.scale;
    if (kSoftcap && problem_.softcap != 0.0f) {
#pragma unroll
      for (Fragment& fragment : band) {
#pragma unroll
        for (int r = 0; r < Core::kRun; ++r) {
          fragment[r] = problem_.softcap * tanh(fragment[r] * inverse_softcap);
        }
      }
    }
    if (!problem_.bias.data) return;
    if (kSame<T, float> || problem_.bias_type == ROCD_TYPE_F32) {
      add_bias<float>(band, masks, span);
    } else {
      add_bias<T>(band, masks, span);
    }
  }

  template <class Bias>
  ROCD_INLINE void add_bias(Band& band, const ColumnMask* masks, const SweptSpan& span) const {
    const Bias* const bias = static_cast<const Bias*>(problem_.bias.data) + span.bias_offset;
#pragma unroll
    for (int r = 0; r < Core::kRun; ++r) {
      const uint32_t position = min(span.first + r * Core::kRowStep, span.last);
      const Bias* line = bias + position * span.bias_stride;
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        band[j][r] += widen(line[masks[j * Core::kColumns].bias_offset]);
      }
      if ((r + 1) * kWide % 8 == 0) keep_order();  // Each load needs two registers of address.
    }
  }

  const rocd_attention_problem& problem_;
  bool plain_;
  float unit_;
};

}  // namespace rocd::impl::gpu
