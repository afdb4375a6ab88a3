// Products with 4-bit weights, which are decoded on their way to the multipliers.
#pragma once

#include "gpu/four_bit/weights.hpp"
#include "gpu/gemm/gemm.hpp"

namespace rocd::impl::gpu {

/// Takes the place of GEMM's reader of B. A thread decodes a run of one row, under one scale.
template <class Tile, int kThreads, class>
class QuantizedReader {
  using T = typename Tile::Element;
  static constexpr int kCodes = Tile::kRows * Tile::kDepth / kThreads;
  static constexpr int kThreadsPerRow = Tile::kDepth / kCodes;
  static_assert(kCodeRun % kCodes == 0);
  using Words = Vector<uint32_t, kCodes / kCodesPerWord>;

 public:
  ROCD_INLINE QuantizedReader(const GemmArguments& arguments, const GemmOperand& operand,
                              const Panel& panel)
      : weights_(arguments.weights),
        book_(weights_.packed.format),
        in_runs_(operand.layout == Layout::kAlongDepth),
        row_start_((panel.first_row + min(row(), panel.rows - 1)) * arguments.k +
                   panel.first_depth) {}

  ROCD_INLINE void fetch(int left) {
    if (!in_runs_ || left <= 0) return;
    // A run past the end stands for the last one, and `store` zeroes it.
    const int64_t index = row_start_ + min(depth(), left - kCodes);
    words_ = load<Words>(static_cast<const uint8_t*>(weights_.packed.packed.data) + (index >> 1));
    scale_ = BlockScale(weights_, index);
  }

  ROCD_INLINE void store(Tile& tile, int left) {
    const uint32_t origin = Tile::locate(row(), depth() * sizeof(T));
#pragma unroll
    for (int i = 0; i < kCodes / kCodesPerWord; ++i) words_[i] = pinned<uint32_t>(words_[i]);
    scale_.await();
    if (in_runs_) {
      store_run(tile, origin, depth() < left);
    } else {
      for (int i = 0; i < kCodes; ++i) {
        const int64_t index = row_start_ + min(depth() + i, left - 1);
        const float value =
            book_.value_at(weights_.packed, index) * BlockScale(weights_, index).value(weights_);
        tile.template at<T>(origin, 0, i * sizeof(T)) =
            narrow<T>(depth() + i < left ? value : 0.0f);
      }
    }
    row_start_ += Tile::kDepth;
  }

 private:
  // Eight adjacent lanes store eight rows, which lie on different banks.
  static ROCD_INLINE int row() {
    return thread_index() / (8 * kThreadsPerRow) * 8 + thread_index() % 8;
  }
  static ROCD_INLINE int depth() { return thread_index() / 8 % kThreadsPerRow * kCodes; }

  ROCD_INLINE void store_run(Tile& tile, uint32_t origin, bool inside) const {
    float scale = scale_.value(weights_);
    scale = inside ? scale : 0.0f;
    if (kSame<T, bf16>) scale = canonical(scale);
#pragma unroll
    for (int first = 0; first < kCodes; first += kPackSize<T>) {
      float values[kPackSize<T>];
#pragma unroll
      for (int i = 0; i < kPackSize<T>; ++i) {
        values[i] = book_.value(words_[first / kCodesPerWord], (first + i) % kCodesPerWord) * scale;
      }
      tile.template at<Pack>(origin, 0, first * sizeof(T)) = narrow_operands<T>(values);
    }
  }

  const Weights4Bit weights_;
  CodebookInLanes book_;
  bool in_runs_;
  int64_t row_start_;  ///< The index of the first code of the thread's row in this tile.
  Words words_;
  BlockScale scale_;
};

/// One row of x, contiguous, with k a multiple of kCodeRun. A wave streams kMatvecRows rows of W at
/// 16 bytes per lane, so each x that it converts serves several, and scales once per run.
template <class T>
struct Matvec4Bit {
  using Arguments = GemmArguments;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;

  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const Index3 block = block_index(arguments.origin);
    const int64_t first_row = (int64_t{block.x} * (kThreads / kWave) + wave_index()) * kMatvecRows;
    if (first_row >= arguments.n) return;
    const CodebookInLanes book(arguments.weights.packed.format);

    float sums[kMatvecRows] = {};
    for (int64_t first = 0; first < arguments.k; first += kWave * kCodeRun) {
      // Lanes past the end must stay active, since they hold the code book.
      const int64_t own = first + lane_index() * kCodeRun;
      float products[kMatvecRows] = {};
      multiply_runs(arguments, book, first_row, min(own, arguments.k - kCodeRun), products);
#pragma unroll
      for (int r = 0; r < kMatvecRows; ++r) sums[r] += own < arguments.k ? products[r] : 0.0f;
    }

    float own_sum = 0.0f;
#pragma unroll
    for (uint32_t r = 0; r < kMatvecRows; ++r) {
      const float sum = sum_of_lanes<1>(sums[r]);
      if (r == lane_index()) own_sum = sum;
    }
    const int64_t row = first_row + lane_index();
    if (lane_index() < kMatvecRows && row < arguments.n) {
      write_outputs<T, 1>(arguments, {}, 0, row, &own_sum);
    }
  }

 private:
  static ROCD_INLINE void multiply_runs(const Arguments& arguments, const CodebookInLanes& book,
                                        int64_t first_row, int64_t depth,
                                        float (&products)[kMatvecRows]) {
    const Weights4Bit& weights = arguments.weights;
    int64_t indices[kMatvecRows];
    Pack words[kMatvecRows];
#pragma unroll
    for (int r = 0; r < kMatvecRows; ++r) {
      indices[r] = min(first_row + r, arguments.n - 1) * arguments.k + depth;
      words[r] =
          load<Pack>(static_cast<const uint8_t*>(weights.packed.packed.data) + (indices[r] >> 1));
    }
    float x[kCodeRun];
    load_widened<kCodeRun>(static_cast<const T*>(arguments.a.view.data) + depth, x);
    BlockScale scales[kMatvecRows];
#pragma unroll
    for (int r = 0; r < kMatvecRows; ++r) scales[r] = BlockScale(weights, indices[r]);

#pragma unroll
    for (int i = 0; i < kCodeRun; ++i) {
#pragma unroll
      for (int r = 0; r < kMatvecRows; ++r) {
        const float value = book.value(words[r][i / kCodesPerWord], i % kCodesPerWord);
        products[r] = fma(value, x[i], products[r]);
        if (i % 4 == 3) products[r] = pinned(products[r]);
      }
      if (i % 4 == 3) keep_order();
    }
#pragma unroll
    for (int r = 0; r < kMatvecRows; ++r) products[r] *= scales[r].value(weights);
  }
};

}  // namespace rocd::impl::gpu
