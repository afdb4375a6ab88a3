// Flash attention, backward. A workgroup owns some rows of one gradient and sweeps over the other
// side, so no two add to the same place. With P = exp(logit - lse), a wave computes for each tile
//
//     gradient   scores(swept, own)   slopes(swept, own)   sums(column, own) +=
//     dq         K Q^T                V dO^T               K^T  P (slopes - delta)
//     dk         Q K^T                dO V^T               Q^T  P (slopes - delta)
//     dv         Q K^T                1                    dO^T P slopes
//
// and dropout zeroes slopes. For dq and dk, P includes the derivative of softcap.
//
// Apart, dk and dv cost one more product in seven, but each wave can own
// twice the rows, which halves its reads of LDS. And one kernel serves all three.
#pragma once

#include "gpu/attention/normalise.hpp"
#include "gpu/backward/feeds.hpp"

namespace rocd::impl::gpu {

/// Keeps each column of weights near the top of f16's range, by a power of two that falls when a
/// larger weight comes. Gradients are often too small for f16 once P has multiplied them.
template <int kWide>
class Gains {
 public:
  ROCD_INLINE Gains() {
#pragma unroll
    for (float& gain : gains_) gain = 0x1p40f;
  }

  /// Scales the weights, and the sums so far to match.
  template <class Core, class Fragment, int kHigh, int kSumHigh>
  ROCD_INLINE void apply(Fragment (&weights)[kHigh][kWide], Fragment (&sums)[kSumHigh][kWide]) {
    float tops[kWide];
    bool too_large = false;
#pragma unroll
    for (int j = 0; j < kWide; ++j) {
      tops[j] = 0.0f;
#pragma unroll
      for (int i = 0; i < kHigh * Core::kRun; ++i) {
        tops[j] = largest(tops[j], __builtin_fabsf(weights[i / Core::kRun][j][i % Core::kRun]));
      }
      too_large |= tops[j] * gains_[j] > kLimit;
    }
    if (any_lane(too_large)) {
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        const float top = largest_of_lanes<Core::kColumns>(tops[j]);
        const float gain = top * gains_[j] > kLimit ? invert(top * (1.0f / kAim)) : gains_[j];
        const float rescale = gain * inverse(j);
        gains_[j] = gain;
#pragma unroll
        for (int i = 0; i < kSumHigh; ++i) sums[i][j] *= rescale;
      }
    }
#pragma unroll
    for (int i = 0; i < kHigh * kWide; ++i) weights[i / kWide][i % kWide] *= gains_[i % kWide];
  }

  [[nodiscard]] ROCD_INLINE float inverse(int j) const { return invert(gains_[j]); }

 private:
  // The room between them makes a change rare.
  static constexpr float kAim = 0x1p11f;
  static constexpr float kLimit = 0x1p15f;

  /// Of the power of two at or below a positive value.
  static ROCD_INLINE float invert(float value) {
    return bit_cast<float>((254 - min(bit_cast<uint32_t>(value) >> 23, 253u)) << 23);
  }

  float gains_[kWide];
};

template <class T, BackwardShape kShape>
class AttentionBackward {
  using Tiling = BackwardTiling<T, kShape>;
  using Core = CoreFor<T>;
  using Fragment = typename Core::Fragment;
  using Scores = typename Tiling::Scores;
  using Feed = Choose<kShape.streamed, StreamedFeed<T, kShape>, ResidentFeed<T, kShape>>;

  static constexpr int kWide = Tiling::kWide;
  static constexpr int kSumHigh = kShape.head / kFragmentRows;
  static constexpr bool kGained = kSame<T, f16>;
  using Options = Logits<T, Tiling::kHigh, kWide, kShape.general, kShape.general>;

 public:
  using Arguments = BackwardArguments;
  static constexpr int kThreads = Tiling::kThreads;
  static_assert(kThreads >= kShape.rows() && kThreads >= kShape.swept);

  struct Shared {
    union {
      typename Feed::Tiles tiles;
      Outlet<T, kSumHigh> outlets[kShape.waves];
    };
    Relay<T, kShape.rows(), kShape.swept> relay;
    /// Of the swept rows, in the order of Core::depth_of_row, where a lane's own are adjacent.
    alignas(32) float lse[kShape.swept], delta[kShape.swept];
    Column<kShape.general> columns[kShape.rows()];
    QueryStatistics own[kShape.rows()];
    float factors[kShape.rows()];
    int64_t output_offset;
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const BackwardJob job(arguments, interleaved_block(arguments), kShape);
    if (job.count <= 0) return;
    AttentionBackward backward(arguments, job, shared);
    if (!job.is_empty()) backward.sweep();
    backward.finish();
  }

 private:
  ROCD_INLINE AttentionBackward(const Arguments& arguments, const BackwardJob& job, Shared& shared)
      : arguments_(arguments),
        job_(job),
        shared_(shared),
        wave_row_(static_cast<int>(wave_index()) * kShape.wave_rows),
        options_(arguments.problem, arguments.inverse_softcap, job.needs_slopes()) {
#pragma unroll
    for (int i = 0; i < kSumHigh * kWide; ++i) sums_[i / kWide][i % kWide] = Fragment{};
    const int row = thread_index();
    if (row >= kShape.rows()) return;
    job.describe<kShape.general>(row, shared.columns[row]);
    shared.own[row] = job.own_statistics(row);
    if (row == 0) shared.output_offset = job.output_offset();
  }

  /// This lane's in the first column of fragments.
  [[nodiscard]] ROCD_INLINE int own_row() const {
    return wave_row_ + static_cast<int>(pinned(Core::column()));
  }

  ROCD_INLINE void sweep() {
    const int first = job_.first + min(wave_row_, job_.count - 1);
    const int last = job_.first + min(wave_row_ + kShape.wave_rows, job_.count) - 1;
    const Range seen_by_any = wave_row_ < job_.count ? job_.window.of(first, last) : Range{};
    Range seen_by_all = options_.is_linear() ? job_.window.of(last, first) : Range{};
    if (kShape.general) seen_by_all.end = min(seen_by_all.end, job_.sweep.end);

    Feed feed(job_, shared_.tiles, wave_row_);
    Stop next = job_.start();
    fetch_statistics(next);
    feed.start(next);
    do {
      const Stop stop = next;
      next = job_.after(stop);
      const int end = stop.first + kShape.swept;
      const bool wanted = stop.first < seen_by_any.end && end > seen_by_any.begin;
      Scores scores, slopes;
      feed.advance(scores, slopes, stop, next, wanted, [&] {
        publish_statistics();
        if (job_.has(next)) fetch_statistics(next);
      });
      if (!wanted) continue;
      if (stop.first < seen_by_all.begin || end > seen_by_all.end || !stop.sight.is_plain) {
        options_.adjust(scores, shared_.columns + wave_row_, job_.span(stop));
        if (!stop.sight.is_plain) clear_hidden(slopes, scores);
      } else {
        options_.scale(scores);
      }
      if (arguments_.dropout.threshold != 0) {
        Options::drop(slopes, job_.draws(stop), arguments_.dropout.threshold,
                      job_.first + wave_row_, stop.first);
      }
      to_weights(scores, slopes);
      if constexpr (kGained) gains_.template apply<Core>(scores, sums_);
      shared_.relay.template multiply<Schedule{kShape.reads_ahead, 2}>(sums_, shared_.tiles.summed,
                                                                       scores, wave_row_);
    } while (job_.has(next));
  }

  /// An own key that is hidden may have NaN in V.
  static ROCD_INLINE void clear_hidden(Scores& slopes, const Scores& logits) {
#pragma unroll
    for (int i = 0; i < Tiling::kHigh * kWide; ++i) {
      Fragment& fragment = slopes[i / kWide][i % kWide];
#pragma unroll
      for (int r = 0; r < Core::kRun; ++r) {
        fragment[r] = logits[i / kWide][i % kWide][r] == -kInfinity ? 0.0f : fragment[r];
      }
    }
  }

  ROCD_INLINE void fetch_statistics(Stop stop) {
    if (thread_index() < kShape.swept) staged_ = job_.swept_statistics(stop, thread_index_here());
  }

  ROCD_INLINE void publish_statistics() {
    if (thread_index() >= kShape.swept) return;
    const uint32_t index = Core::depth_of_row(thread_index_here());
    shared_.lse[index] = staged_.lse;
    shared_.delta[index] = job_.needs_slopes() ? staged_.delta : 0.0f;
  }

  /// lse comes off before the change of base, or a huge bias would leave a huge rounding error.
  ROCD_INLINE void to_weights(Scores& scores, const Scores& slopes) const {
    const QueryStatistics* const own = shared_.own + own_row();
#pragma unroll
    for (int i = 0; i < Tiling::kHigh; ++i) {
      const uint32_t at = Core::depth_of_row(Core::row(0)) + Core::depth_of_row(i * kFragmentRows);
      const auto lse = load<Fragment>(shared_.lse + at);
      const auto delta = load<Fragment>(shared_.delta + at);
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        Fragment& weights = scores[i][j];
        weights = (weights * options_.unit() - (lse + own[j * Core::kColumns].lse)) * kLog2E;
#pragma unroll
        for (int r = 0; r < Core::kRun; ++r) weights[r] = exp2(weights[r]);
        weights *= slopes[i][j] - (delta + own[j * Core::kColumns].delta);
      }
      if (!kTarget.is_cdna()) keep_order();
    }
  }

  ROCD_INLINE void finish() {
    barrier();
    if (wave_row_ >= job_.count) return;
    const GradientOutput& output = job_.output();
#pragma unroll
    for (int j = 0; j < kWide; ++j) {
      const int row = own_row() + j * Core::kColumns;
      const bool sees = shared_.columns[row].count != 0 && shared_.own[row].lse != kInfinity;
      const float factor = kGained ? output.factor * gains_.inverse(j) : output.factor;
      if (Core::group() == 0) shared_.factors[row] = sees ? factor : 0.0f;
    }
    const int64_t offset = shared_.output_offset;
    shared_.outlets[wave_index()].drain(sums_, [&](int row, int column, const float* sums) {
      row += wave_row_;
      if (row >= job_.count) return;
      const auto write = [&](auto* data, int64_t row_stride, int64_t stride) {
        store_normalised<Outlet<T, kSumHigh>::kWidth>(data + offset + row * row_stride, stride,
                                                      job_.first_column + column, output.columns,
                                                      sums, shared_.factors[row]);
      };
      if (output.partial.data)
        return write(static_cast<float*>(output.partial.data), output.columns, 1);
      write(static_cast<T*>(output.view.data), output.view.stride[2], output.view.stride[3]);
    });
  }

  const Arguments& arguments_;
  const BackwardJob& job_;
  Shared& shared_;
  const int wave_row_;
  const Options options_;
  QueryStatistics staged_ = {};
  Gains<kWide> gains_;
  Fragment sums_[kSumHigh][kWide];
};

}  // namespace rocd::impl::gpu
