// What attention's options do to a wave's scores: softcap, ALiBi, bias, masks and dropout. A lane
// owns whole columns, and the kernel sweeps along the rows. Either may be the keys.
#pragma once

#include "common/dropout.hpp"
#include "common/tanh.hpp"
#include "gpu/attention/sequence.hpp"
#include "gpu/core/matrix_cores.hpp"

namespace rocd::impl::gpu {

/// Which swept positions a column's windows hold.
struct PlainColumn {
  int first;
  uint32_t count;
};

struct GeneralColumn : PlainColumn {
  int64_t bias_offset, mask_offset;
  int diagonal;  ///< The swept position at which ALiBi adds nothing.
  float slope;
};

template <bool kGeneral>
using Column = Choose<kGeneral, GeneralColumn, PlainColumn>;

/// Where a tile of scores lies along the sweep. Offsets and the slope add to the columns' own.
struct SweptSpan {
  int first;
  int last;       ///< Of the whole sweep. No bias or mask is read beyond it.
  bool is_plain;  ///< Neither need be read at all.
  int axis;       ///< Of the two, along which it sweeps.
  int64_t bias_offset, mask_offset;
  float slope;
};

/// Good to a few ulp.
ROCD_INLINE float tanh(float x) {
  const float near = tanh_series(x);
  const float far = fma(approximate_reciprocal(exp2(x * (2.0f * kLog2E)) + 1.0f), -2.0f, 1.0f);
  return x * x < kTanhSeriesLimit ? near : far;
}

ROCD_INLINE float alibi_slope(const rocd_attention_problem& problem, const Sequence& sequence,
                              uint32_t head) {
  const auto* slopes = static_cast<const float*>(problem.alibi_slopes.data);
  return slopes ? slopes[offset_in(problem.alibi_slopes, sequence.index, head, 0)] : 0.0f;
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

template <class T, int kHigh, int kWide, bool kSoftcap, bool kGeneral>
class Logits {
  using Core = CoreFor<T>;
  using Fragment = typename Core::Fragment;
  using Band = Fragment[kWide];

 public:
  using Scores = Fragment[kHigh][kWide];

  /// With `weighs_slope`, a weight also gets the derivative of softcap, as a term in its logit.
  ROCD_INLINE Logits(const rocd_attention_problem& problem, const float& inverse_softcap,
                     bool weighs_slope = false)
      : problem_(problem),
        inverse_softcap_(inverse_softcap),
        weighs_slope_(weighs_slope),
        is_linear_(problem.scale > 0.0f && !has_softcap() && !has_alibi()),
        folds_scale_(is_linear_ && !(kGeneral && problem.bias.data)),
        unit_(in_scalar_register(folds_scale_ ? problem.scale : 1.0f)) {}

  /// Whether a plain tile needs nothing but a positive scale.
  [[nodiscard]] ROCD_INLINE bool is_linear() const { return is_linear_; }

  /// A logit is an adjusted score times this.
  [[nodiscard]] ROCD_INLINE float unit() const { return unit_; }

  /// In place of `adjust`, for a plain tile inside all windows, if the options are linear.
  ROCD_INLINE void scale(Scores& scores) const {
    if (!kGeneral || folds_scale_) return;
#pragma unroll
    for (int i = 0; i < kHigh * kWide; ++i) scores[i / kWide][i % kWide] *= problem_.scale;
  }

  ROCD_INLINE void adjust(Scores& scores, const Column<kGeneral>* columns, SweptSpan span) const {
    const uint32_t lane = thread_index_here() % kWave;
    columns += lane % Core::kColumns;
    span.first += static_cast<int>(Core::row(0, lane));
    for_each_band(scores, [&](Band& band) {
      if (!folds_scale_) scale_and_cap(band);
      keep_order();
      if constexpr (kGeneral) add_terms(band, columns, span);
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        const PlainColumn& column = columns[j * Core::kColumns];
#pragma unroll
        for (int r = 0; r < Core::kRun; ++r) {
          const uint32_t position = span.first + r * Core::kRowStep;
          band[j][r] = position - column.first < column.count ? band[j][r] : -kInfinity;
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

  [[nodiscard]] ROCD_INLINE bool has_softcap() const {
    return kSoftcap && problem_.softcap != 0.0f;
  }
  [[nodiscard]] ROCD_INLINE bool has_alibi() const {
    return kGeneral && problem_.alibi_slopes.data;
  }

  ROCD_INLINE void scale_and_cap(Band& band) const {
#pragma unroll
    for (Fragment& fragment : band) fragment *= problem_.scale;
    if (!has_softcap()) return;
#pragma unroll
    for (Fragment& fragment : band) {
#pragma unroll
      for (int r = 0; r < Core::kRun; ++r) {
        const float ratio = tanh(fragment[r] * inverse_softcap_);
        fragment[r] = problem_.softcap * ratio;
        if (weighs_slope_) {
          fragment[r] = fma(log2(largest(fma(-ratio, ratio, 1.0f), 0.0f)), kLn2, fragment[r]);
        }
      }
    }
  }

  ROCD_INLINE void add_terms(Band& band, const GeneralColumn* columns,
                             const SweptSpan& span) const {
    if (has_alibi()) add_alibi(band, columns, span);
    if (span.is_plain) return;
    const auto add_bias = [&]<class Bias>(const Bias* bias) {
      combine<&GeneralColumn::bias_offset>(
          band, columns, span, bias + span.bias_offset, problem_.bias,
          [](float logit, Bias value) { return logit + widen(value); });
    };
    if (const void* bias = problem_.bias.data) {
      if (kSame<T, float> || problem_.bias_type == ROCD_TYPE_F32) {
        add_bias(static_cast<const float*>(bias));
      } else {
        add_bias(static_cast<const T*>(bias));
      }
    }
    if (const auto* mask = static_cast<const uint8_t*>(problem_.mask.data)) {
      combine<&GeneralColumn::mask_offset>(
          band, columns, span, mask + span.mask_offset, problem_.mask,
          [](float logit, uint8_t visible) { return visible != 0 ? logit : -kInfinity; });
    }
  }

  static ROCD_INLINE void add_alibi(Band& band, const GeneralColumn* columns,
                                    const SweptSpan& span) {
#pragma unroll
    for (int j = 0; j < kWide; ++j) {
      const GeneralColumn& column = columns[j * Core::kColumns];
      const auto first = static_cast<float>(span.first - column.diagonal);
#pragma unroll
      for (int r = 0; r < Core::kRun; ++r) {
        const float distance = __builtin_fabsf(first + static_cast<float>(r * Core::kRowStep));
        band[j][r] = fma(-(column.slope + span.slope), distance, band[j][r]);
      }
    }
  }

  /// Replaces each logit by `action(logit, its element of data)`.
  template <int64_t GeneralColumn::* kOffset, class Element, class Action>
  static ROCD_INLINE void combine(Band& band, const GeneralColumn* columns, const SweptSpan& span,
                                  const Element* data, const rocd_view& view, Action action) {
    const int64_t stride = view.stride[span.axis];
#pragma unroll
    for (int r = 0; r < Core::kRun; ++r) {
      const uint32_t position = min(span.first + r * Core::kRowStep, span.last);
      const Element* line = data + position * stride;
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        band[j][r] = action(band[j][r], line[columns[j * Core::kColumns].*kOffset]);
      }
      if ((r + 1) * kWide % 8 == 0) keep_order();  // Each load needs two registers of address.
    }
  }

  const rocd_attention_problem& problem_;
  const float& inverse_softcap_;
  bool weighs_slope_, is_linear_;
  bool folds_scale_;  ///< Into the exponent.
  float unit_;
};

}  // namespace rocd::impl::gpu
