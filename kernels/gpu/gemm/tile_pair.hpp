// A workgroup's product of two tiles in LDS. It is computed transposed, sums(n, m) = B^T A^T, which
// leaves each lane with neighbours along n.
//
// There is one buffer, which can be twice as deep as each of two.
// No barrier comes between loads and the products that hide them: up to gfx908 it would wait for
// them.
#pragma once

#include "gpu/core/matrix_cores.hpp"

namespace rocd::impl::gpu {

template <class T, ProductShape kShape>
class TilePair {
  using Held = Choose<kShape.widens, float, T>;
  using Core = CoreFor<Held>;

  static constexpr int kWaves = kShape.threads / kWave;
  static constexpr int kWavesN = kShape.m < kShape.n ? kWaves : 2;
  static constexpr int kWaveN = kShape.n / kWavesN;
  static constexpr int kWaveM = kShape.m / (kWaves / kWavesN);
  static constexpr int kHigh = kWaveN / kFragmentRows;
  static constexpr int kWide = kWaveM / Core::kColumns;

 public:
  using TileA = Tile<Held, kShape.m, kShape.depth, true>;
  using TileB = Tile<Held, kShape.n, kShape.depth, true>;
  using Sums = typename Core::Fragment[kHigh][kWide];

  union Shared {
    struct {
      TileA a;
      TileB b;
    } tiles;
    Outlet<Held, kHigh> outlets[kWaves];
  };

  static ROCD_INLINE uint32_t wave_m() { return wave_index() / kWavesN * kWaveM; }
  static ROCD_INLINE uint32_t wave_n() { return wave_index() % kWavesN * kWaveN; }

  /// `store` fills the tiles from the loads that `fetch` started, and `has_more` says whether any
  /// are in flight. A wave that is not `wanted` only loads.
  template <class HasMore, class Store, class Fetch>
  static ROCD_INLINE void sweep(Sums& sums, Shared& shared, bool wanted, HasMore has_more,
                                Store store, Fetch fetch) {
    fetch();
    if constexpr (kHoldsOperands) {
      Operands operands;
      for (bool holds = false;; holds = wanted) {
        const bool more = has_more();
        if (more) {
          store();
          fetch();
        }
        if (holds) operands.multiply(sums);
        if (!more) return;
        barrier();
        operands.read(shared);
        barrier();
      }
    } else {
      while (has_more()) {
        store();
        barrier();
        fetch();
        if (wanted) {
          Core::template multiply<kSchedule>(sums, shared.tiles.b, wave_n(), [&](int j, int step) {
            return Core::right(shared.tiles.a, wave_m(), j, step);
          });
        }
        barrier();
      }
    }
  }

  /// Calls `write(m, n, values)` as an Outlet does.
  template <class Write>
  static ROCD_INLINE void drain(const Sums& sums, Shared& shared, Write write) {
    shared.outlets[wave_index()].drain(sums, [&](int m, int n, const Sum<T>* values) {
      write(static_cast<int>(wave_m()) + m, static_cast<int>(wave_n()) + n, values);
    });
  }

 private:
  // Unrolled, f16 on GCN would pass the 128 registers that allow a second wave on a SIMD.
  static constexpr Schedule kSchedule = {
      .unrolled = kSame<T, bf16> || (kSame<T, f16> && kWave == 32) ? 8 : 1};

  /// CDNA has the registers for a wave's part of both tiles, and so multiplies while LDS is
  /// refilled.
  static constexpr bool kHoldsOperands =
      kTarget.is_cdna() && sizeof(T) == 2 && kShape.m == kShape.n;

  struct Operands {
    static constexpr int kSteps = TileA::kDepthBytes / Core::kStepBytes;

    ROCD_INLINE void read(Shared& shared) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
#pragma unroll
        for (int j = 0; j < kWide; ++j) a[step][j] = Core::right(shared.tiles.a, wave_m(), j, step);
#pragma unroll
        for (int i = 0; i < kHigh; ++i) b[step][i] = Core::right(shared.tiles.b, wave_n(), i, step);
      }
    }

    ROCD_INLINE void multiply(Sums& sums) const {
#pragma unroll
      for (int at = 0; at < kSteps * kHigh * kWide; ++at) {
        const int step = at / (kHigh * kWide), i = at / kWide % kHigh, j = at % kWide;
        sums[i][j] = Core::multiply_step(b[step][i], a[step][j], sums[i][j]);
      }
    }

    typename Core::Operand a[kSteps][kWide], b[kSteps][kHigh];
  };
};

}  // namespace rocd::impl::gpu
