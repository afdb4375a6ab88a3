// Products with many rows. As in GEMM, tiles are double-buffered in LDS, and the weights are
// decoded on their way there.
#pragma once

#include "gpu/core/matrix_cores.hpp"
#include "gpu/weights/pairs.hpp"

namespace rocd::impl::gpu {

template <class T, QuantizedShape kShape>
class SquareProduct {
  using Core = CoreFor<T>;
  static constexpr int kWaves = kShape.threads / kWave;
  static constexpr int kWaveN = kShape.n / 2;
  static constexpr int kWaveM = kShape.m / (kWaves / 2);
  static constexpr int kHigh = kWaveN / kFragmentRows;
  static constexpr int kWide = kWaveM / Core::kColumns;
  static constexpr int kOctets = kShape.depth / kOctet;
  static constexpr int kLaneRows = kShape.n * kOctets / kShape.threads;
  static constexpr int kLanesAcross = kTileHeight / kLaneRows;

  using TileX = Tile<T, kShape.m, kShape.depth>;
  using TileW = Tile<T, kShape.n, kShape.depth>;
  using Straight = AlongDepth<TileX, kShape.threads>;
  using Sums = typename Core::Fragment[kHigh][kWide];

 public:
  using Arguments = WeightsArguments;
  static constexpr int kThreads = kShape.threads;

  union Shared {
    struct {
      TileX x;
      TileW w;
    } buffers[2];
    Outlet<T, kHigh> outlets[kWaves];
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const PairShare<T> share(arguments, kShape.n);
    if (share.block.count == 0) return;
    Sums sums = {};
    if (share.begin < share.end) {
      with_octets(arguments.layout,
                  [&]<CodeKind kCodes>() { sweep<kCodes>(arguments, share, shared, sums); });
    }
    barrier();
    shared.outlets[wave_index()].drain(sums, [&](int m, int n, const float* values) {
      share.write(wave_m() + m, wave_n() + n, values);
    });
  }

 private:
  static ROCD_INLINE uint32_t wave_m() { return wave_index() / 2 * kWaveM; }
  static ROCD_INLINE uint32_t wave_n() { return wave_index() % 2 * kWaveN; }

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
    const auto fetch = [&](uint32_t first) {
      raw = octets.fetch(share.within(first + own));
#pragma unroll
      for (int i = 0; i < Straight::kPacks; ++i) {
        x[i] = load<Pack>(x_rows[i] + share.within(first + Straight::depth(), kPackSize<T>));
      }
    };

    fetch(share.begin);
    for (uint32_t first = share.begin, turn = 0; first < share.end;
         first += kShape.depth, turn ^= 1) {
      auto& buffer = shared.buffers[turn];
#pragma unroll
      for (Pack& pack : x) pack = first + Straight::depth() < share.end ? pack : Pack{};
      Straight::store(buffer.x, x);
      octets.decode(raw, share.within(first + own), [&](int r, const float (&weights)[kOctet]) {
        for_each_pack<T>(weights, [&](int i, Pack pack) {
          buffer.w.template at<Pack>(TileW::locate(row, own * sizeof(T)), r, i * sizeof(Pack)) =
              pack;
        });
      });
      fetch(first + kShape.depth);
      barrier();
      // An expert may have few rows.
      if (wave_m() >= share.block.count) continue;
      Core::multiply(sums, buffer.w, wave_n(),
                     [&](int j, int step) { return Core::right(buffer.x, wave_m(), j, step); });
    }
  }
};

}  // namespace rocd::impl::gpu
