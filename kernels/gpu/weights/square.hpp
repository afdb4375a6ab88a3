// Products with many rows. As in GEMM, tiles pass through LDS, and the weights are decoded on their
// way there.
#pragma once

#include "gpu/gemm/tile_pair.hpp"
#include "gpu/weights/pairs.hpp"

namespace rocd::impl::gpu {

template <class T, ProductShape kShape>
class SquareProduct {
  static constexpr int kOctets = kShape.depth / kOctet;
  static constexpr int kLaneRows = kShape.n * kOctets / kShape.threads;
  static constexpr int kLanesAcross = kTileHeight / kLaneRows;

  using Product = TilePair<T, kShape>;
  using TileW = typename Product::TileB;
  using Held = typename TileW::Element;
  using Straight = AlongDepth<typename Product::TileA, kShape.threads, T>;
  using Sums = typename Product::Sums;

 public:
  using Arguments = WeightsArguments;
  static constexpr int kThreads = kShape.threads;
  using Shared = typename Product::Shared;

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const PairShare<T> share(arguments, kShape.n);
    if (share.block.count == 0) return;
    Sums sums = {};
    if (share.begin < share.end) {
      with_octets(arguments.layout,
                  [&]<CodeKind kCodes>() { sweep<kCodes>(arguments, share, shared, sums); });
    }
    Product::drain(sums, shared,
                   [&](int m, int n, const float* values) { share.write(m, n, values); });
  }

 private:
  template <CodeKind kCodes>
  static ROCD_INLINE void sweep(const Arguments& arguments, const PairShare<T>& share,
                                Shared& shared, Sums& sums) {
    // Adjacent lanes read one tile's codes in their order.
    const uint32_t thread = thread_index();
    const uint32_t row =
        thread / (kLanesAcross * kOctets) * kTileHeight + thread % kLanesAcross * kLaneRows;
    const uint32_t own = thread / kLanesAcross % kOctets * kOctet;
    const Octets<kCodes, kLaneRows> octets(arguments, share.block.expert, share.first_row + row);
    const T* x_rows[Straight::kPacks];
#pragma unroll
    for (int i = 0; i < Straight::kPacks; ++i) x_rows[i] = share.x_row(Straight::row(i));

    typename Octets<kCodes, kLaneRows>::Raw raw;
    Pack x[Straight::kPacks];
    uint32_t first = share.begin;
    const auto fetch = [&] {
      raw = octets.fetch(share.within(first + own));
#pragma unroll
      for (int i = 0; i < Straight::kPacks; ++i) {
        x[i] = load<Pack>(x_rows[i] + share.within(first + Straight::depth(), kPackSize<T>));
      }
    };
    const auto store = [&] {
#pragma unroll
      for (Pack& pack : x) pack = first + Straight::depth() < share.end ? pack : Pack{};
      Straight::store(shared.tiles.a, x);
      octets.decode(raw, share.within(first + own), [&](int r, const float (&weights)[kOctet]) {
        for_each_pack<Held>(weights, [&](int i, Pack pack) {
          shared.tiles.b.template at<Pack>(TileW::locate(row, own * sizeof(Held)), r,
                                           i * sizeof(Pack)) = pack;
        });
      });
      first += kShape.depth;
    };
    // An expert may have few rows.
    const bool wanted = Product::wave_m() < share.block.count;
    Product::sweep(sums, shared, wanted, [&] { return first < share.end; }, store, fetch);
  }
};

}  // namespace rocd::impl::gpu
