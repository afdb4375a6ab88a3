// Up to 16 rows times 4-bit weights, which memory bounds. A lane loads a run of codes from each of
// four rows, and decodes them straight into the matrix cores' operands. The waves of a workgroup
// share out the depth. x is contiguous, and k is a multiple of kCodeRun.
#pragma once

#include "gpu/four_bit/weights.hpp"
#include "gpu/gemm/output_tile.hpp"

namespace rocd::impl::gpu {

template <class T, ProductShape kShape>
class Skinny4Bit {
  using Core = MatrixCore<T>;
  using Output = OutputTile<T, kShape>;
  static constexpr int kWaves = kShape.threads / kWave;
  static constexpr int kHigh = kShape.n / kFragmentRows;
  static constexpr int kWords = kCodeRun / kCodesPerWord;
  using Sums = typename Core::Fragment[kHigh];

  struct Runs {
    Pack codes[kHigh];
    BlockScale scales[kHigh];
    Pack x[kWords];
  };

 public:
  using Arguments = GemmArguments;
  static constexpr int kThreads = kShape.threads;

  /// A quarter of the columns at a time, to leave room for more workgroups.
  struct Shared {
    alignas(16) float sums[kWaves][kShape.m][kFragmentRows + Output::kWidth];
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const Output tile(arguments);
    Sums sums = {};
    if (tile.depth > 0) sweep(arguments, tile, sums);

    constexpr int kAcross = kFragmentRows / Output::kWidth;
    const int m = thread_index() / kAcross, n = thread_index() % kAcross * Output::kWidth;
    for (int pass = 0; pass < kHigh; ++pass) {
#pragma unroll
      for (int r = 0; r < Core::kRun; ++r)
        shared.sums[wave_index()][Core::column()][Core::row(r)] = sums[0][r];
#pragma unroll
      for (int i = 1; i < kHigh; ++i) sums[i - 1] = sums[i];
      barrier();
      if (m < kShape.m) {
        auto total = load<Vector<float, Output::kWidth>>(&shared.sums[0][m][n]);
#pragma unroll
        for (int wave = 1; wave < kWaves; ++wave)
          total += load<decltype(total)>(&shared.sums[wave][m][n]);
        store(&shared.sums[0][m][n], total);
        tile.write(arguments, m, pass * kFragmentRows + n, &shared.sums[0][m][n]);
      }
      barrier();
    }
  }

 private:
  /// The next step's loads are in flight during this one's products.
  static ROCD_INLINE void sweep(const Arguments& arguments, const Output& tile, Sums& sums) {
    const Weights4Bit weights = arguments.weights;
    const CodebookInLanes book(weights.packed.format);
    const int row = static_cast<int>(Core::column());
    const int own = thread_index() / kFragmentRows * kCodeRun;
    const T* x =
        static_cast<const T*>(arguments.a.view.data) +
        offset_in(arguments.a.view, 0, 0, tile.rows.first + min(row, tile.rows.count - 1)) +
        tile.first_depth;
    int64_t starts[kHigh];
#pragma unroll
    for (int i = 0; i < kHigh; ++i) {
      const int n = min(i * kFragmentRows + row, tile.columns.count - 1);
      starts[i] = (tile.columns.first + n) * arguments.k + tile.first_depth;
    }
    // A run past the end stands for the last one, and both its sides are zeroed.
    const auto fetch = [&](int64_t first) {
      const int64_t column = min(first + own, tile.depth - kCodeRun);
      Runs runs;
#pragma unroll
      for (int i = 0; i < kHigh; ++i) {
        const int64_t index = starts[i] + column;
        runs.codes[i] =
            load<Pack>(static_cast<const uint8_t*>(weights.packed.packed.data) + (index >> 1));
        runs.scales[i] = BlockScale(weights, index);
      }
#pragma unroll
      for (int w = 0; w < kWords; ++w) runs.x[w] = load<Pack>(x + column + w * kCodesPerWord);
      return runs;
    };

    Runs next = fetch(0);
    for (int64_t first = 0; first < tile.depth; first += kShape.depth) {
      Runs runs = next;
      const bool inside = first + own < tile.depth;
      float scales[kHigh];
#pragma unroll
      for (int i = 0; i < kHigh; ++i) {
        scales[i] = pinned(inside ? canonical(runs.scales[i].value(weights)) : 0.0f);
      }
      next = fetch(first + kShape.depth);
#pragma unroll
      for (int w = 0; w < kWords; ++w) {
        const auto columns = Core::from_pack(inside ? runs.x[w] : Pack{});
#pragma unroll
        for (int i = 0; i < kHigh; ++i) {
          float values[kCodesPerWord];
#pragma unroll
          for (int c = 0; c < kCodesPerWord; ++c)
            values[c] = book.value(runs.codes[i][w], c) * scales[i];
          sums[i] = Core::multiply_step(Core::as_right(values), columns, sums[i]);
        }
        keep_order();
      }
    }
  }
};

}  // namespace rocd::impl::gpu
