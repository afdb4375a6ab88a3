// GEMM. The next step's loads are in flight during this one's products.
#pragma once

#include "gpu/gemm/output_tile.hpp"
#include "gpu/gemm/tile_pair.hpp"

namespace rocd::impl::gpu {

/// The rows of one operand that a workgroup reads, and the part of the depth that it sums.
struct Panel {
  Index3 block;
  int64_t first_row;
  int rows;
  int64_t first_depth;
};

/// Brings the tiles of a strided operand into LDS. Rows past the last stand for others, and their
/// sums are never written.
template <class Tile, int kThreads, class T>
class DenseReader {
  using Straight = AlongDepth<Tile, kThreads, T>;
  using Crosswise = AlongRows<Tile, kThreads, T>;

 public:
  ROCD_INLINE DenseReader(const GemmArguments&, const GemmOperand& operand, const Panel& panel)
      : operand_(operand),
        rows_(panel.rows),
        corner_(static_cast<const T*>(operand.view.data) + offset_in(operand.view, panel.block.z,
                                                                     panel.block.y, panel.first_row,
                                                                     panel.first_depth)) {
    const bool straight = operand.layout == Layout::kAlongDepth;
    first_offset_ = straight
                        ? offset(min(Straight::row(0), rows_ - 1), Straight::depth())
                        : offset(min(Crosswise::row(), rows_ - kPackSize<T>), Crosswise::depth(0));
    step_ = straight ? offset(Straight::kRowStep, 0) : offset(0, 1);
  }

  /// `left` is what remains of the depth, from this tile on.
  ROCD_INLINE void fetch(int left) {
    if (left != Tile::kDepth || !in_packs(left)) return;
    const T* from = corner_ + first_offset_;
    const bool is_short =
        Straight::kPacks > 1 && rows_ < Tile::kRows && operand_.layout == Layout::kAlongDepth;
    if (is_short) {
      const int row = Straight::row(0, thread_index_here());
#pragma unroll
      for (int i = 0; i < Straight::kPacks; ++i) {
        staged_[i] = load<Pack>(from);
        from += row + (i + 1) * Straight::kRowStep < rows_ ? step_ : 0;
      }
    } else {
#pragma unroll
      for (int i = 0; i < Straight::kPacks; ++i) staged_[i] = load<Pack>(from + i * step_);
    }
  }

  /// Completes the fetch, and moves on to the next tile.
  ROCD_INLINE void store(Tile& tile, int left) {
    // Waiting here on every path tells the compiler that no load is pending at the next fetch,
    // where it would otherwise hold one operand's loads until the other's had arrived.
#pragma unroll
    for (Pack& pack : staged_) pack = pinned(pack);
    if (left != Tile::kDepth && in_packs(left)) load_last(left);
    if (!in_packs(left)) {
      gather<kThreads>(tile, [&](int row, int depth) {
        const T value = row < rows_ && depth < left ? corner_[offset(row, depth)] : T{};
        if constexpr (kSame<typename Tile::Element, T>) {
          return value;
        } else {
          return widen(value);
        }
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
    return left % kPackSize<T> == 0 && operand_.layout != Layout::kScattered;
  }

  /// A thread's packs lie wholly before the end of the depth, or wholly past it.
  ROCD_INLINE void load_last(int left) {
    static_assert(Crosswise::kPacks <= kPackSize<T>);
    const int thread = thread_index_here();
    const bool straight = operand_.layout == Layout::kAlongDepth;
    const bool inside = (straight ? Straight::depth(thread) : Crosswise::depth(0, thread)) < left;
    const T* from = inside ? corner_ + first_offset_ : corner_;
#pragma unroll
    for (int i = 0; i < Straight::kPacks; ++i) {
      staged_[i] = load<Pack>(from);
      from += inside && (!straight || Straight::row(i + 1, thread) < rows_) ? step_ : 0;
    }
#pragma unroll
    for (Pack& pack : staged_) pack = pinned(inside ? pack : Pack{});
  }

  [[nodiscard]] ROCD_INLINE int64_t offset(int row, int depth) const {
    return offset_in(operand_.view, 0, 0, row, depth);
  }

  const GemmOperand operand_;  ///< A copy stays in scalar registers.
  int rows_;
  const T* corner_;
  int64_t first_offset_, step_;  ///< Of this thread's packs.
  Pack staged_[Straight::kPacks];
};

template <class T, ProductShape kShape, template <class, int, class> class ReaderOfB>
class Gemm {
  using Product = TilePair<T, kShape>;

 public:
  using Arguments = GemmArguments;
  static constexpr int kThreads = kShape.threads;
  using Shared = typename Product::Shared;

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const OutputTile<T, kShape> tile(arguments);
    DenseReader<typename Product::TileA, kThreads, T> a(
        arguments, arguments.a, {tile.block, tile.rows.first, tile.rows.count, tile.first_depth});
    ReaderOfB<typename Product::TileB, kThreads, T> b(
        arguments, arguments.b,
        {tile.block, tile.columns.first, tile.columns.count, tile.first_depth});

    typename Product::Sums sums = {};
    int64_t left = tile.depth;
    const auto store = [&] {
      a.store(shared.tiles.a, tile_depth(left));
      b.store(shared.tiles.b, tile_depth(left));
      left -= kShape.depth;
    };
    const auto fetch = [&] {
      a.fetch(tile_depth(left));
      b.fetch(tile_depth(left));
    };
    const bool wanted = static_cast<int>(Product::wave_m()) < tile.rows.count;
    Product::sweep(sums, shared, wanted, [&] { return left > 0; }, store, fetch);
    Product::drain(sums, shared, [&](int m, int n, const Sum<T>* values) {
      tile.write(arguments, m, n, values);
    });
  }

 private:
  static constexpr int tile_depth(int64_t left) {
    return static_cast<int>(min<int64_t>(left, kShape.depth));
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
