// One wave's product of two tiles, on MFMA, WMMA or vector instructions:
//
//     sums(row, column) += left(row, depth) * right(column, depth)
//
// Sums come in fragments of 16 rows. A lane owns one column of each, and kRun of its rows.
#pragma once

#include "gpu/core/tile.hpp"

namespace rocd::impl::gpu {

inline constexpr int kFragmentRows = 16;

/// What a product may spend on speed.
struct Schedule {
  int reads_ahead = 0;  ///< Registers, on matrix cores: operands that are read from LDS early.
  int unrolled = 1;     ///< Code, on vector units: steps of the depth in one trip of the loop.
};

template <class T>
struct FragmentLayout {
  static constexpr bool kMatrix = kTarget.has_matrix_cores(kTypeOf<T>);
  static constexpr int kColumns = kTarget.fragment_columns(kTypeOf<T>);
  static constexpr int kGroups = kWave / kColumns;
  static constexpr int kRun = kFragmentRows / kGroups;
  // These two deal the rows out to the groups of lanes in turn; the rest give each group a run.
  static constexpr bool kInterleaved =
      kMatrix && (kTarget.family == Family::kRdna3 || kSame<T, double>);
  static constexpr int kRowStep = kInterleaved ? kGroups : 1;

  using Fragment = Vector<Sum<T>, kRun>;

  static ROCD_INLINE uint32_t column() { return lane_index() % kColumns; }
  static ROCD_INLINE uint32_t group() { return lane_index() / kColumns; }
  static ROCD_INLINE uint32_t row(int i, uint32_t lane = lane_index()) {
    return lane / kColumns * (kInterleaved ? 1 : kRun) + i * kRowStep;
  }
};

template <class T>
struct MatrixCore : FragmentLayout<T> {
  using Layout = FragmentLayout<T>;
  using Fragment = typename Layout::Fragment;

  static constexpr bool kWholeDepth = kTarget.family == Family::kRdna3;
  static constexpr int kStepBytes = kTarget.is_cdna() ? 64 : 32;
  /// The fragments of sums that `as_right` turns into one step's operand.
  static constexpr int kFragmentsPerStep = kStepBytes / sizeof(T) / kFragmentRows;

  /// A lane's part of one step. The order within the depth is free as long as both sides agree, so
  /// every lane reads whole packs.
  struct Operand {
    Pack packs[kWholeDepth ? 2 : 1];
  };

  /// Fragment `index` of the rows from `first_row`.
  template <class Tile>
  static ROCD_INLINE Operand right(Tile& tile, uint32_t first_row, int index, int step) {
    const uint32_t origin =
        Tile::locate(first_row + Layout::column(), kWholeDepth ? 0 : Layout::group() * 16);
    Operand operand;
#pragma unroll
    for (int i = 0; i < (kWholeDepth ? 2 : 1); ++i) {
      operand.packs[i] =
          tile.template at<Pack>(origin, index * kFragmentRows, step * kStepBytes + i * 16);
    }
    return operand;
  }

  /// The same from anywhere else. `read(byte)` gives a pack of this lane's row.
  template <class Read>
  static ROCD_INLINE Operand right_from(int step, Read read) {
    if constexpr (kWholeDepth) {
      return {read(step * kStepBytes), read(step * kStepBytes + 16)};
    } else {
      return {read(step * kStepBytes + Layout::group() * 16)};
    }
  }

  /// Makes sums the right operand of the next product, whose depth is their rows, without LDS.
  static ROCD_INLINE Operand as_right(const float (&values)[kPackSize<T>]) {
    return from_pack(narrow_operands<T>(values));
  }

  /// For either side, where each group of lanes has a pack of the depth of its own.
  static ROCD_INLINE Operand from_pack(Pack own) {
    if constexpr (kWholeDepth) {
      Pack other;
#pragma unroll
      for (int i = 0; i < 4; ++i) other[i] = read_other_half(own[i]);
      return Layout::group() == 0 ? Operand{own, other} : Operand{other, own};
    } else {
      return {own};
    }
  }

  /// Where `as_right` puts a row within the depth. The left operand must follow suit.
  static constexpr uint32_t depth_of_row(uint32_t row) {
    if (kWholeDepth) return row / 16 * 16 + row % 2 * 8 + row % 16 / 2;
    if (kFragmentsPerStep == 2)
      return row / 32 * 32 + row % 16 / 4 * 8 + row / 16 % 2 * 4 + row % 4;
    return row;
  }

  /// Its inverse. Both only move bits about.
  static constexpr uint32_t row_of_depth(uint32_t depth) {
    if (kWholeDepth) return depth / 16 * 16 + depth % 8 * 2 + depth / 8 % 2;
    if (kFragmentsPerStep == 2)
      return depth / 32 * 32 + depth / 4 % 2 * 16 + depth / 8 % 4 * 4 + depth % 4;
    return depth;
  }

  /// `right_of(index, step)` gives an Operand.
  template <Schedule kSchedule = Schedule{}, int kHigh, int kWide, class Tile, class Right>
  static ROCD_INLINE void multiply(Fragment (&sums)[kHigh][kWide], Tile& left, uint32_t first_row,
                                   Right right_of) {
    constexpr int kAhead = kSchedule.reads_ahead;
    constexpr int kCount = Tile::kDepthBytes / kStepBytes * kHigh;
    Operand lefts[kCount];
    const auto read = [&](int at) {
      if (at < kCount) lefts[at] = right(left, first_row, at % kHigh, at / kHigh);
    };
#pragma unroll
    for (int at = 0; at < kAhead; ++at) read(at);
#pragma unroll
    for (int step = 0; step < Tile::kDepthBytes / kStepBytes; ++step) {
      Operand columns[kWide];
#pragma unroll
      for (int j = 0; j < kWide; ++j) columns[j] = right_of(j, step);
#pragma unroll
      for (int i = 0; i < kHigh; ++i) {
        read(step * kHigh + i + kAhead);
        if (kAhead > 0) keep_reads_and_products_in_order();
        const Operand& rows = lefts[step * kHigh + i];
#pragma unroll
        for (int j = 0; j < kWide; ++j) sums[i][j] = multiply_step(rows, columns[j], sums[i][j]);
        // RDNA's operands are large, and other waves hide their loads.
        if (!kTarget.is_cdna() && (step * kHigh + i + 1) % (kWholeDepth ? 2 : 4) == 0) keep_order();
      }
    }
  }

  static ROCD_INLINE Fragment multiply_step(const Operand& a, const Operand& b, Fragment sums) {
    if constexpr (kTarget.is_cdna()) {
      constexpr int kWidth = mfma_width();
      struct Parts {
        Vector<T, kWidth> part[kPackSize<T> / kWidth];
      };
      const auto a_parts = bit_cast<Parts>(a);
      const auto b_parts = bit_cast<Parts>(b);
#pragma unroll
      for (int i = 0; i < kPackSize<T> / kWidth; ++i) {
        sums = mfma<T, kWidth>(a_parts.part[i], b_parts.part[i], sums);
      }
      return sums;
    } else {
      constexpr int kWidth = sizeof(Operand) / sizeof(T);
      return wmma<T, kWidth>(bit_cast<Vector<T, kWidth>>(a), bit_cast<Vector<T, kWidth>>(b), sums);
    }
  }

 private:
  static constexpr int mfma_width() {
    if (sizeof(T) > 2) return 1;
    if (kTarget.family == Family::kCdna4) return 8;
    return kTarget.family == Family::kCdna1 && kSame<T, bf16> ? 2 : 4;
  }
};

/// Each lane computes its own sums from LDS. The loop over the depth stays rolled, so both operands
/// must be tiles.
template <class T>
struct VectorCore : FragmentLayout<T> {
  using Layout = FragmentLayout<T>;
  using Fragment = typename Layout::Fragment;
  using Operand = Vector<uint32_t, 2>;

  static constexpr int kStepBytes = sizeof(Operand);

  template <class Tile>
  static ROCD_INLINE Operand right(Tile& tile, uint32_t first_row, int index, int step) {
    const uint32_t byte = step * kStepBytes;
    return tile.template at<Operand>(Tile::locate(first_row + Layout::column(), byte & ~15U),
                                     index * Layout::kColumns, byte & 15);
  }

  static constexpr uint32_t depth_of_row(uint32_t row) { return row; }
  static constexpr uint32_t row_of_depth(uint32_t depth) { return depth; }

  template <Schedule kSchedule = Schedule{}, int kHigh, int kWide, class Tile, class Right>
  static ROCD_INLINE void multiply(Fragment (&sums)[kHigh][kWide], Tile& left, uint32_t first_row,
                                   Right right_of) {
    // The steps of a trip share their addresses, up to a whole panel's.
    constexpr int kTrip = kSchedule.unrolled;
    for (int first = 0; first < Tile::kDepthBytes / kStepBytes; first += kTrip) {
      const uint32_t origin = Tile::locate(first_row + Layout::row(0), first * kStepBytes);
#pragma unroll
      for (int step = 0; step < kTrip; ++step) {
        Factor columns[kWide];
#pragma unroll
        for (int j = 0; j < kWide; ++j) columns[j] = unpack(right_of(j, first | step));
#pragma unroll
        for (int i = 0; i < kHigh; ++i) {
#pragma unroll
          for (int r = 0; r < Layout::kRun; ++r) {
            const Factor row =
                unpack(left.template at<Operand>(origin, i * kFragmentRows + r, step * kStepBytes));
#pragma unroll
            for (int j = 0; j < kWide; ++j) sums[i][j][r] = dot(row, columns[j], sums[i][j][r]);
          }
          // Waves of 32 hold twice the sums per lane, and have no room to load far ahead.
          if (kWave == 32 && i % 2 == 1) keep_order();
        }
        if (kTrip > 2 || (kWave == 32 && kTrip > 1)) keep_order();
      }
    }
  }

 private:
  // f16 stays in pairs, for the packed dot product.
  static constexpr int kTerms = kSame<T, f16> ? 2 : kStepBytes / sizeof(T);
  struct Factor {
    Choose<kSame<T, f16>, Vector<f16, 2>, Sum<T>> terms[kTerms];
  };

  static ROCD_INLINE Factor unpack(Operand operand) {
    if constexpr (kSame<T, bf16>) {
      return {bit_cast<float>(operand[0] << 16), bit_cast<float>(operand[0] & 0xffff0000),
              bit_cast<float>(operand[1] << 16), bit_cast<float>(operand[1] & 0xffff0000)};
    } else {
      return bit_cast<Factor>(operand);
    }
  }

  static ROCD_INLINE Sum<T> dot(const Factor& a, const Factor& b, Sum<T> sum) {
#pragma unroll
    for (int i = 0; i < kTerms; ++i) {
      if constexpr (kSame<T, f16>) {
        sum = dot2(a.terms[i], b.terms[i], sum);
      } else {
        sum = fma(a.terms[i], b.terms[i], sum);
      }
    }
    return sum;
  }
};

template <class T>
using CoreFor = Choose<FragmentLayout<T>::kMatrix, MatrixCore<T>, VectorCore<T>>;

/// Makes one product's sums the right operand of the next, whose depth is their rows. Matrix cores
/// do that in registers, and vector cores through this tile. If it is shared, all waves write the
/// same to it, and finish before any reads.
template <class T, int kColumns, int kDepth, bool kIsShared = false>
struct Relay {
  using Core = CoreFor<T>;
  using Fragment = typename Core::Fragment;
  using WeightTile = Tile<T, kColumns, kDepth>;

  /// The depth of `left` must be in the order of Core::depth_of_row.
  template <Schedule kSchedule = Schedule{}, int kSumHigh, int kHigh, int kWide, class Left>
  ROCD_INLINE void multiply(Fragment (&sums)[kSumHigh][kWide], Left& left,
                            const Fragment (&weights)[kHigh][kWide], int first_column) {
    if constexpr (Core::kMatrix) {
      Core::template multiply<kSchedule>(sums, left, 0, [&](int j, int step) {
        float own[kPackSize<T>];
#pragma unroll
        for (int i = 0; i < kPackSize<T>; ++i) {
          own[i] = weights[step * Core::kFragmentsPerStep + i / Core::kRun][j][i % Core::kRun];
        }
        return Core::as_right(own);
      });
    } else {
      const uint32_t origin =
          WeightTile::locate(first_column + Core::column(), Core::row(0) * sizeof(T));
#pragma unroll
      for (int i = 0; i < kHigh * kWide; ++i) {
        Vector<T, Core::kRun> run;
#pragma unroll
        for (int r = 0; r < Core::kRun; ++r) run[r] = narrow<T>(weights[i / kWide][i % kWide][r]);
        tile.template at<decltype(run)>(origin, i % kWide * Core::kColumns,
                                        i / kWide * kFragmentRows * sizeof(T)) = run;
      }
      if constexpr (kIsShared) {
        barrier();
      } else {
        wave_barrier();
      }
      Core::template multiply<kSchedule>(
          sums, left, 0, [&](int j, int step) { return Core::right(tile, first_column, j, step); });
    }
  }

  Choose<Core::kMatrix, Nothing, WeightTile> tile;
};

/// A wave's way out for its sums. They pass through LDS, so that adjacent lanes get adjacent rows
/// whatever the core's layout, and so that the code that writes them exists once.
template <class T, int kHigh>
struct Outlet {
  using Layout = FragmentLayout<T>;
  static constexpr int kFragments = min(kHigh, 2);
  static constexpr int kRows = kFragments * kFragmentRows;
  static constexpr int kWidth = 4;

  /// Calls `write(column, row, values)` with kWidth successive rows at a time.
  template <int kWide, class Write>
  ROCD_INLINE void drain(const typename Layout::Fragment (&sums)[kHigh][kWide], Write write) {
    constexpr int kBands = kHigh / kFragments;
    for (int pass = 0; pass < kWide * kBands; ++pass) {
#pragma unroll
      for (int candidate = 0; candidate < kWide * kBands; ++candidate) {
        if (pass != candidate) continue;
#pragma unroll
        for (int i = 0; i < kFragments; ++i) {
#pragma unroll
          for (int r = 0; r < Layout::kRun; ++r) {
            strip[Layout::column()][i * kFragmentRows + Layout::row(r)] =
                sums[candidate % kBands * kFragments + i][candidate / kBands][r];
          }
        }
      }
      wave_barrier();
      for (uint32_t i = lane_index() * kWidth; i < Layout::kColumns * kRows; i += kWave * kWidth) {
        write(static_cast<int>(pass / kBands * Layout::kColumns + i / kRows),
              static_cast<int>(pass % kBands * kRows + i % kRows), &strip[i / kRows][i % kRows]);
      }
      wave_barrier();
    }
  }

  alignas(16) Sum<T> strip[Layout::kColumns][kRows + kWidth];
};

}  // namespace rocd::impl::gpu
