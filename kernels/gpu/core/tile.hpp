// Tiles in LDS, and their way there from memory through registers.
#pragma once

#include "gpu/core/wave.hpp"

namespace rocd::impl::gpu {

/// kRows x kDepth elements, contiguous along the depth, which is the index that a product sums
/// over.
///
/// It is cut into panels 64 bytes deep. The four packs of a panel's row are shuffled by the row's
/// number, so that 8 rows read at one depth, or 8 rows written 8 apart, spread over the banks. That
/// costs no memory, which leaves room for a second workgroup where padding would not.
template <class T, int kRowCount, int kDepthCount, bool kGapless = false>
struct Tile {
  using Element = T;
  static constexpr int kRows = kRowCount;
  static constexpr int kDepth = kDepthCount;
  static constexpr int kDepthBytes = kDepth * sizeof(T);
  static constexpr int kPanels = kDepthBytes / 64;
  // The gap puts one row's panels on different banks. Where two workgroups' tiles must fill LDS
  // exactly, the second panel has each pair of rows swapped instead.
  static constexpr bool kSwapsRows = kGapless && kPanels == 2;
  static constexpr int kPanelBytes = kRows * 64 + (kPanels > 1 && !kSwapsRows ? 64 : 0);
  /// The bits of an address that are combined by XOR.
  static constexpr uint32_t kMixed = kSwapsRows ? 128 : 64;
  static_assert(kDepthBytes % 64 == 0);

  static constexpr uint32_t locate(uint32_t row, uint32_t byte) {
    // gfx950 has 64 banks, and serves 16 rows at two depths together.
    const uint32_t wider = kTarget.family == Family::kCdna4 ? row >> 2 & 2 : 0;
    const uint32_t shuffle = (row >> 1 ^ row >> 3) % 4 ^ wider;
    return byte / 64 * kPanelBytes + (kSwapsRows ? row ^ byte / 64 : row) * 64 +
           (byte % 64 ^ shuffle * 16);
  }

  /// What lies `row` and `byte` beyond a located origin, with whose own row and byte they must
  /// share no bit. Constant steps then become the instruction's offset.
  template <class Value>
  ROCD_INLINE Value& at(uint32_t origin, uint32_t row = 0, uint32_t byte = 0) {
    const uint32_t step = locate(row, byte);
    return *reinterpret_cast<Value*>(bytes + (origin ^ step % kMixed) + step / kMixed * kMixed);
  }

  /// Stores the words of some successive elements of `Stored`, `depth` of them beyond the origin. A
  /// tile of f32 widens bf16.
  template <class Stored, class Words>
  ROCD_INLINE void put(uint32_t origin, uint32_t row, uint32_t depth, Words words) {
    if constexpr (kSame<Stored, T>) {
      at<Words>(origin, row, depth * sizeof(T)) = words;
    } else {
      static_assert(kSame<Stored, bf16> && kSame<T, float>);
      constexpr int kCount = sizeof(Words) / 2, kRun = min(kCount, kPackSize<T>);
#pragma unroll
      for (int first = 0; first < kCount; first += kRun) {
        Vector<uint32_t, kRun> run;
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          const uint32_t word = words[(first + i) / 2];
          run[i] = i % 2 == 0 ? word << 16 : word & 0xffff0000;
        }
        at<decltype(run)>(origin, row, (depth + first) * sizeof(T)) = run;
      }
    }
  }

  alignas(16) char bytes[kPanels * kPanelBytes];
};

/// One thread's share of a tile, held in registers while its loads are in flight.
template <class Tile, int kThreads, class T>
inline constexpr int kPacksPerThread = Tile::kRows * Tile::kDepth / kPackSize<T> / kThreads;

/// For memory that is contiguous along the depth. A thread's packs lie in different rows.
template <class Tile, int kThreads, class T = typename Tile::Element>
struct AlongDepth {
  static constexpr int kPacks = kPacksPerThread<Tile, kThreads, T>;
  static constexpr int kPacksPerRow = Tile::kDepth / kPackSize<T>;
  static constexpr int kRowStep = kThreads / kPacksPerRow;

  static ROCD_INLINE int row(int pack, int thread = thread_index()) {
    return thread / kPacksPerRow + pack * kRowStep;
  }
  static ROCD_INLINE int depth(int thread = thread_index()) {
    return thread % kPacksPerRow * kPackSize<T>;
  }

  static ROCD_INLINE uint32_t origin(int thread = thread_index()) {
    return Tile::locate(row(0, thread), depth(thread) * sizeof(typename Tile::Element));
  }

  static ROCD_INLINE Pack& place(Tile& tile, int pack, int thread = thread_index()) {
    return tile.template at<Pack>(origin(thread), pack * kRowStep);
  }

  static ROCD_INLINE void store(Tile& tile, const Pack (&packs)[kPacks]) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) tile.template put<T>(origin(), i * kRowStep, 0, packs[i]);
  }
};

/// For memory that is contiguous along the rows. A thread's packs hold the same rows at successive
/// depths, and it transposes them in registers.
template <class Tile, int kThreads, class T = typename Tile::Element>
struct AlongRows {
  static constexpr int kPacks = kPacksPerThread<Tile, kThreads, T>;
  static constexpr int kDepthGroups = Tile::kDepth / kPacks;
  // Adjacent lanes cover one cache line, and no more, since their rows share banks.
  static constexpr int kAdjacent = min(8, Tile::kRows / kPackSize<T>);

  static ROCD_INLINE int row(int thread = thread_index()) {
    const uint32_t line = thread / (kAdjacent * kDepthGroups);
    return (line * kAdjacent + thread % kAdjacent) * kPackSize<T>;
  }
  static ROCD_INLINE int depth(int pack, int thread = thread_index()) {
    return thread / kAdjacent % kDepthGroups * kPacks + pack;
  }

  static ROCD_INLINE void store(Tile& tile, const Pack* packs, int thread = thread_index()) {
    constexpr int kRun = min(kPacks, kPackSize<T>);
    const uint32_t origin =
        Tile::locate(row(thread), depth(0, thread) * sizeof(typename Tile::Element));
#pragma unroll
    for (int first = 0; first < kPacks; first += kRun) {
#pragma unroll
      for (int r = 0; r < kPackSize<T>; ++r) {
        tile.template put<T>(origin, r, first, across<kRun>(packs + first, r));
      }
    }
  }

 private:
  /// Element `r` of each of kRun packs.
  template <int kRun>
  static ROCD_INLINE auto across(const Pack* packs, int r) {
    if constexpr (kRun * sizeof(T) == 2) {
      return static_cast<uint16_t>(packs[0][r / 2] >> r % 2 * 16);
    } else {
      constexpr int kWords = kRun * sizeof(T) / 4;
      Vector<uint32_t, kWords> words;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        if constexpr (sizeof(T) == 2) {
          words[i] = join_halves(packs[2 * i][r / 2], packs[2 * i + 1][r / 2], r % 2);
        } else {
          constexpr int kEach = sizeof(T) / 4;
          words[i] = packs[i / kEach][r * kEach + i % kEach];
        }
      }
      return words;
    }
  }
};

/// Fills a tile from `read(row, depth)`, an element at a time: for any strides, and for tails.
template <int kThreads, class Tile, class Read>
ROCD_INLINE void gather(Tile& tile, Read read) {
  using T = typename Tile::Element;
  constexpr int kInFlight = 2;
  for (uint32_t first = 0; first < Tile::kRows * Tile::kDepth; first += kInFlight * kThreads) {
    T values[kInFlight];
    const uint32_t index = first + thread_index_here() * kInFlight;
    const int row = static_cast<int>(index / Tile::kDepth);
    const int depth = static_cast<int>(index % Tile::kDepth);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) values[i] = read(row, depth + i);
    tile.template at<Vector<T, kInFlight>>(Tile::locate(row, depth * sizeof(T))) =
        load<Vector<T, kInFlight>>(values);
  }
}

}  // namespace rocd::impl::gpu
