// GEMM. A workgroup computes a tile of the output transposed, sums(n, m) = B^T A^T, which leaves
// each lane with neighbours along n. LDS is double-buffered, with one barrier per step of the
// depth, and the next step's loads are in flight during this one's products.
#pragma once

#include "gpu/core/matrix_cores.hpp"

namespace rocd::impl::gpu {

/// The rows of one operand that a workgroup reads, and the part of the depth that it sums.
struct Panel {
  Index3 block;
  int64_t first_row;
  int rows;
  int64_t first_depth;
};

/// Brings the tiles of a strided operand into LDS. Rows past the last stand for it, and their sums
/// are never written.
template <class Tile, int kThreads>
class DenseReader {
  using T = typename Tile::Element;
  using Straight = AlongDepth<Tile, kThreads>;
  using Crosswise = AlongRows<Tile, kThreads>;

 public:
  ROCD_INLINE DenseReader(const GemmArguments&, const GemmOperand& operand, const Panel& panel)
      : operand_(operand),
        rows_(panel.rows),
        corner_(static_cast<const T*>(operand.view.data) + offset_in(operand.view, panel.block.z,
                                                                     panel.block.y, panel.first_row,
                                                                     panel.first_depth)) {
    const bool straight = operand.layout == Layout::kAlongDepth;
#pragma unroll
    for (int i = 0; i < Straight::kPacks; ++i) {
      const int row =
          straight ? min(Straight::row(i), rows_ - 1) : min(Crosswise::row(), rows_ - kPackSize<T>);
      offsets_[i] = offset(row, straight ? Straight::depth() : Crosswise::depth(i));
    }
  }

  /// `left` is what remains of the depth, from this tile on.
  ROCD_INLINE void fetch(int left) {
    if (!in_packs(left)) return;
#pragma unroll
    for (int i = 0; i < Straight::kPacks; ++i) staged_[i] = load<Pack>(corner_ + offsets_[i]);
  }

  /// Completes the fetch, and moves on to the next tile.
  ROCD_INLINE void store(Tile& tile, int left) {
    // Waiting here on every path tells the compiler that no load is pending at the next fetch,
    // where it would otherwise hold one operand's loads until the other's had arrived.
#pragma unroll
    for (Pack& pack : staged_) pack = pinned(pack);
    if (!in_packs(left)) {
      gather<kThreads>(tile, [&](int row, int depth) {
        return row < rows_ && depth < left ? corner_[offset(row, depth)] : T{};
      });
    } else if (operand_.layout == Layout::kAlongDepth) {
      Straight::store(tile, staged_);
    } else {
      Crosswise::store(tile, staged_);
    }
    corner_ += offset(0, Tile::kDepth);
  }

 private:
  [[nodiscard]] ROCD_INLINE bool in_packs(int left) const {
    return left == Tile::kDepth && operand_.layout != Layout::kScattered;
  }
  [[nodiscard]] ROCD_INLINE int64_t offset(int row, int depth) const {
    return offset_in(operand_.view, 0, 0, row, depth);
  }

  const GemmOperand operand_;  ///< A copy stays in scalar registers.
  int rows_;
  const T* corner_;
  int64_t offsets_[Straight::kPacks];
  Pack staged_[Straight::kPacks];
};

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

template <class T, GemmShape kShape, template <class, int> class ReaderOfB>
class Gemm {
  using Core = CoreFor<T>;

  static constexpr int kDepth = kShape.depth_bytes / sizeof(T);
  static constexpr int kWaves = kShape.threads / kWave;
  static constexpr int kWavesN = kShape.m < kShape.n ? kWaves : 2;
  static constexpr int kWaveN = kShape.n / kWavesN;
  static constexpr int kWaveM = kShape.m / (kWaves / kWavesN);
  static constexpr int kHigh = kWaveN / kFragmentRows;
  static constexpr int kWide = kWaveM / Core::kColumns;

  using TileA = Tile<T, kShape.m, kDepth>;
  using TileB = Tile<T, kShape.n, kDepth>;

 public:
  using Arguments = GemmArguments;
  static constexpr int kThreads = kShape.threads;

  union Shared {
    struct {
      TileA a;
      TileB b;
    } buffers[2];
    Outlet<T, kHigh> outlets[kWaves];
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const Index3 block = block_index(arguments.origin);
    const Share share(arguments, block.x);
    const int64_t first_depth = share.split * arguments.split_depth;
    DenseReader<TileA, kThreads> a(arguments, arguments.a,
                                   {block, share.m.first, share.m.count, first_depth});
    ReaderOfB<TileB, kThreads> b(arguments, arguments.b,
                                 {block, share.n.first, share.n.count, first_depth});
    const uint32_t wave_m = wave_index() / kWavesN * kWaveM;
    const uint32_t wave_n = wave_index() % kWavesN * kWaveN;

    typename Core::Fragment sums[kHigh][kWide] = {};
    int64_t left = min(arguments.split_depth, arguments.k - first_depth);
    a.fetch(tile_depth(left));
    b.fetch(tile_depth(left));
    for (int turn = 0; left > 0; turn ^= 1) {
      auto& buffer = shared.buffers[turn];
      a.store(buffer.a, tile_depth(left));
      b.store(buffer.b, tile_depth(left));
      left -= kDepth;
      a.fetch(tile_depth(left));
      b.fetch(tile_depth(left));
      barrier();
      Core::multiply(sums, buffer.b, wave_n,
                     [&](int j, int step) { return Core::right(buffer.a, wave_m, j, step); });
    }

    barrier();
    shared.outlets[wave_index()].drain(sums, [&](int m, int n, const Sum<T>* values) {
      write(arguments, block, share, static_cast<int>(wave_m) + m, static_cast<int>(wave_n) + n,
            values);
    });
  }

 private:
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

  struct Share {
    Span m, n;
    uint32_t split;

    /// Walks the output in bands of eight tiles, so that workgroups that run together share both
    /// operands in the L2 cache.
    ROCD_INLINE Share(const Arguments& arguments, uint32_t index) {
      const uint32_t tiles = arguments.tiles_m * arguments.tiles_n;
      split = uniform(index / tiles);
      index -= split * tiles;
      const uint32_t band = uniform(index / arguments.tiles_n) / 8 * 8;
      const uint32_t height = min(8u, arguments.tiles_m - band);
      index -= band * arguments.tiles_n;
      const uint32_t across = uniform(index / height);
      m = Span::of(band + index - across * height, kShape.m, arguments.m);
      n = Span::of(across, kShape.n, arguments.n);
    }
  };

  static constexpr int tile_depth(int64_t left) {
    return static_cast<int>(min<int64_t>(left, kDepth));
  }

  static ROCD_INLINE void write(const Arguments& arguments, Index3 block, const Share& share, int m,
                                int n, const Sum<T>* sums) {
    constexpr int kWidth = Outlet<T, kHigh>::kWidth;
    if (m < share.m.skipped || m >= share.m.count) return;
    const int begin = max(0, share.n.skipped - n);
    const int end = min(kWidth, share.n.count - n);
    const int64_t row = share.m.first + m;
    const int64_t column = share.n.first + n;
    if (arguments.splits > 1) {
      Sum<T>* partial = partial_sums<T>(arguments, block, share.split) + row * arguments.n + column;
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
};

/// Adds up the splits, in a fixed order. The grid is (outputs, batch 1, batch 0). Only a product
/// with few outputs is split, so they can be counted in 32 bits.
struct GemmReduce {
  using Arguments = GemmArguments;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;

  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    if (arguments.type == ROCD_TYPE_F64) return reduce<double>(arguments);
    with_type(arguments.type, nullptr, [&]<class T>(T*) { reduce<T>(arguments); });
  }

 private:
  template <class T>
  static ROCD_INLINE void reduce(const Arguments& arguments) {
    const Index3 block = block_index(arguments.origin);
    const auto columns = static_cast<uint32_t>(arguments.n);
    const uint32_t outputs = static_cast<uint32_t>(arguments.m) * columns;
    const uint32_t index = block.x * kThreads + thread_index();
    if (index >= outputs) return;
    const Sum<T>* partial = partial_sums<T>(arguments, block, 0) + index;
    Sum<T> sum = 0;
#pragma unroll 4
    for (uint32_t split = 0; split < arguments.splits; ++split, partial += outputs) sum += *partial;
    write_outputs<T, 1>(arguments, block, index / columns, index % columns, &sum);
  }
};

}  // namespace rocd::impl::gpu
