// Products with up to 16 rows, which memory bounds. Weights go from memory through registers
// straight to the multipliers: a lane loads 16 bytes of codes, which are an octet of four rows, and
// a wave's load covers whole cache lines. The waves of a workgroup share out the depth.
#pragma once

#include "gpu/core/matrix_cores.hpp"
#include "gpu/weights/pairs.hpp"

namespace rocd::impl::gpu {

template <class T, ProductShape kShape>
class SkinnyProduct {
  static constexpr int kWaves = kShape.threads / kWave;
  static constexpr int kLaneRows = 4;
  static constexpr int kLanesAcross = kShape.n / kLaneRows;
  static constexpr bool kOnMatrixCores = kShape.m == kFragmentRows;
  /// Matrix cores bring each lane the other rows of x.
  static constexpr int kLaneXs = kOnMatrixCores ? 1 : kShape.m;
  static constexpr int kPacks = kOctet / kPackSize<T>;
  static_assert(kShape.depth == kShape.threads / kLanesAcross * kOctet);

  using Layout = FragmentLayout<T>;
  using Sums = Vector<float, kOnMatrixCores ? Layout::kRun : kShape.m>;

  struct XOctets {
    Pack packs[kLaneXs][kPacks];
  };

 public:
  using Arguments = WeightsArguments;
  static constexpr int kThreads = kShape.threads;

  struct Shared {
    alignas(16) float sums[kWaves][kShape.m][kShape.n + 4];
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const PairShare<T> share(arguments, kShape.n);
    if (share.block.count == 0) return;
    Sums sums[kLaneRows] = {};
    if (share.begin < share.end) {
      with_octets(arguments.layout,
                  [&]<CodeKind kCodes>() { sweep<kCodes>(arguments, share, sums); });
    }
    publish(sums, shared);
    barrier();

    for (uint32_t i = thread_index(); i < kShape.m * kLanesAcross; i += kThreads) {
      const uint32_t pair = i / kLanesAcross, row = i % kLanesAcross * kLaneRows;
      auto total = load<Vector<float, kLaneRows>>(&shared.sums[0][pair][row]);
#pragma unroll
      for (int wave = 1; wave < kWaves; ++wave)
        total += load<decltype(total)>(&shared.sums[wave][pair][row]);
      store(&shared.sums[0][pair][row], total);
      share.write(pair, row, &shared.sums[0][pair][row]);
    }
  }

 private:
  /// The next step's loads are in flight during this one's products.
  template <CodeKind kCodes>
  static ROCD_INLINE void sweep(const Arguments& arguments, const PairShare<T>& share,
                                Sums (&sums)[kLaneRows]) {
    const uint32_t across = thread_index() % kLanesAcross;
    const uint32_t own = thread_index() / kLanesAcross * kOctet;
    const Octets<kCodes, kLaneRows> octets(arguments, share.block.expert,
                                           share.first_row + across * kLaneRows);
    const T* rows[kLaneXs];
#pragma unroll
    for (int i = 0; i < kLaneXs; ++i) rows[i] = share.x_row(kOnMatrixCores ? across : i);
    const auto fetch_x = [&](uint32_t column) {
      XOctets x;
#pragma unroll
      for (int i = 0; i < kLaneXs * kPacks; ++i) {
        x.packs[i / kPacks][i % kPacks] =
            load<Pack>(rows[i / kPacks] + column + i % kPacks * kPackSize<T>);
      }
      return x;
    };

    auto next = octets.fetch(share.within(share.begin + own));
    XOctets next_x = fetch_x(share.within(share.begin + own));
    for (uint32_t first = share.begin; first < share.end; first += kShape.depth) {
      const auto raw = next;
      XOctets x = next_x;
      next = octets.fetch(share.within(first + kShape.depth + own));
      next_x = fetch_x(share.within(first + kShape.depth + own));
#pragma unroll
      for (int i = 0; i < kLaneXs * kPacks; ++i) {
        if (first + own >= share.end) x.packs[i / kPacks][i % kPacks] = Pack{};
      }
      octets.decode(raw, share.within(first + own),
                    [&](int r, const float (&weights)[kOctet]) { multiply(weights, x, sums[r]); });
    }
  }

  static ROCD_INLINE void multiply(const float (&weights)[kOctet], const XOctets& x, Sums& sums) {
    if constexpr (kOnMatrixCores) {
      using Core = MatrixCore<T>;
      for_each_pack<T>(weights, [&](int i, Pack pack) {
        sums = Core::multiply_step(Core::from_pack(pack), Core::from_pack(x.packs[0][i]), sums);
      });
    } else {
#pragma unroll
      for (int m = 0; m < kLaneXs; ++m) {
        const auto values = bit_cast<Vector<T, kOctet>>(x.packs[m]);
#pragma unroll
        for (int i = 0; i < kOctet; ++i) sums[m] = fma(weights[i], widen<T>(values[i]), sums[m]);
      }
    }
  }

  /// Each of a lane's rows was one of 16 in a fragment of its own.
  static ROCD_INLINE void publish(const Sums (&sums)[kLaneRows], Shared& shared) {
    auto& own = shared.sums[wave_index()];
#pragma unroll
    for (int i = 0; i < static_cast<int>(sizeof(Sums) / sizeof(float)); ++i) {
      Vector<float, kLaneRows> four;
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        four[r] = kOnMatrixCores ? sums[r][i] : sum_of_lanes<kLanesAcross>(sums[r][i]);
      }
      if constexpr (kOnMatrixCores) {
        store(&own[Layout::column()][Layout::row(i) * kLaneRows], four);
      } else if (lane_index() < kLanesAcross) {
        store(&own[i][lane_index() * kLaneRows], four);
      }
    }
  }
};

}  // namespace rocd::impl::gpu
