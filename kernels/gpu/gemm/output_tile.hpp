// A workgroup's share of a product: which outputs, which part of the depth, and how it is written.
#pragma once

#include "gpu/core/matrix_cores.hpp"

namespace rocd::impl::gpu {

/// Writes alpha * sum + beta * c for N outputs from (m, n). If N > 1 they are contiguous.
template <class T, int N>
ROCD_INLINE void write_outputs(const GemmArguments& arguments, Index3 block, int64_t m, int64_t n,
                               const Sum<T>* sums) {
  if constexpr (sizeof(T) == 2) {
    if (arguments.has_f32_result) return write_outputs<float, N>(arguments, block, m, n, sums);
  }
  Sum<T> results[N];
#pragma unroll
  for (int i = 0; i < N; ++i) results[i] = static_cast<Sum<T>>(arguments.alpha) * sums[i];
  if (const auto* c = static_cast<const T*>(arguments.c.data)) {
    Sum<T> addends[N];
    load_widened<N>(c + offset_in(arguments.c, block.z, block.y, m, n), addends);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      results[i] = fma(static_cast<Sum<T>>(arguments.beta), addends[i], results[i]);
    }
  }
  store_narrowed<N>(
      static_cast<T*>(arguments.out.data) + offset_in(arguments.out, block.z, block.y, m, n),
      results);
}

/// The m x n sums of one batch's split.
template <class T>
ROCD_INLINE Sum<T>* partial_sums(const GemmArguments& arguments, Index3 block, uint32_t split) {
  const int64_t batch = int64_t{block.z} * arguments.inner_batch + block.y;
  return static_cast<Sum<T>*>(arguments.partial) +
         (batch * arguments.splits + split) * arguments.m * arguments.n;
}

template <class T, ProductShape kShape>
struct OutputTile {
  static constexpr int kWidth = Outlet<T, 1>::kWidth;

  /// A tile along one axis. The last one moves back until it is whole, so that it loads like any
  /// other, and skips the outputs that its neighbour writes.
  struct Span {
    int64_t first;
    int skipped, count;

    static ROCD_INLINE Span of(uint32_t index, int size, int64_t extent) {
      const int64_t own = int64_t{index} * size;
      const int64_t start = max<int64_t>(0, min(own, extent - size));
      return {start, static_cast<int>(own - start), static_cast<int>(min<int64_t>(size, extent))};
    }
  };

  /// Walks the output in bands of eight tiles, so that workgroups that run together share both
  /// operands in the L2 cache.
  ROCD_INLINE explicit OutputTile(const GemmArguments& arguments)
      : block(block_index(arguments.origin)) {
    const uint32_t tiles = arguments.tiles_m * arguments.tiles_n;
    uint32_t index = gather_on_die(block.x, tiles * arguments.splits, arguments.die_shift);
    split = uniform(index / tiles);
    index -= split * tiles;
    const uint32_t band = uniform(index / arguments.tiles_n) / 8 * 8;
    const uint32_t height = min(8u, arguments.tiles_m - band);
    index -= band * arguments.tiles_n;
    const uint32_t across = uniform(index / height);
    rows = Span::of(band + index - across * height, kShape.m, arguments.m);
    columns = Span::of(across, kShape.n, arguments.n);
    first_depth = split * arguments.split_depth;
    depth = min(arguments.split_depth, arguments.k - first_depth);
  }

  /// kWidth sums from (m, n) within the tile.
  ROCD_INLINE void write(const GemmArguments& arguments, int m, int n, const Sum<T>* sums) const {
    if (m < rows.skipped || m >= rows.count) return;
    const int begin = max(0, columns.skipped - n);
    const int end = min(kWidth, columns.count - n);
    const int64_t row = rows.first + m;
    const int64_t column = columns.first + n;
    if (arguments.splits > 1) {
      Sum<T>* partial = partial_sums<T>(arguments, block, split) + row * arguments.n + column;
      if (end - begin == kWidth) return store(partial, load<Vector<Sum<T>, kWidth>>(sums));
      for (int i = begin; i < end; ++i) partial[i] = sums[i];
    } else if (end - begin == kWidth && arguments.out.stride[3] == 1 &&
               (!arguments.c.data || arguments.c.stride[3] == 1)) {
      write_outputs<T, kWidth>(arguments, block, row, column, sums);
    } else {
      for (int i = begin; i < end; ++i) {
        write_outputs<T, 1>(arguments, block, row, column + i, sums + i);
      }
    }
  }

  Index3 block;
  Span rows, columns;
  uint32_t split;
  int64_t first_depth, depth;
};

}  // namespace rocd::impl::gpu
