// The two ways in which attention backward brings its operands to the cores. Each has
//
//     start(stop)      starts the loads for the first tile;
//     advance(...)     gives that tile's scores and slopes, leaves its summed operand transposed in
//                      LDS, and fetches the next. `publish` may write to LDS for the same tile.
//
// dv has no use for slopes, and gets ones.
#pragma once

#include "gpu/backward/job.hpp"

namespace rocd::impl::gpu {

template <class T, BackwardShape kShape>
struct BackwardTiling {
  using Core = CoreFor<T>;
  static constexpr int kThreads = kShape.waves * kWave;
  static constexpr int kHigh = kShape.swept / kFragmentRows;
  static constexpr int kWide = kShape.wave_rows / Core::kColumns;

  using Scores = typename Core::Fragment[kHigh][kWide];
  using SummedTile = Tile<T, kShape.head, kShape.swept>;
  using SummedCopy = AlongRows<SummedTile, kThreads>;

  static ROCD_INLINE void fill(Scores& scores, float value) {
#pragma unroll
    for (int i = 0; i < kHigh * kWide; ++i) {
      scores[i / kWide][i % kWide] = typename Core::Fragment{} + value;
    }
  }

  /// The swept row that SummedCopy wants as this thread's `pack`.
  static ROCD_INLINE uint32_t summed_row(int pack, int thread = thread_index()) {
    return Core::row_of_depth(SummedCopy::depth(0, thread)) | Core::row_of_depth(pack);
  }

  static ROCD_INLINE void fetch_summed(Pack* packs, const OperandRows& rows, int first_column,
                                       int thread) {
    const uint32_t byte = (first_column + SummedCopy::row(thread)) * sizeof(T);
#pragma unroll
    for (int i = 0; i < SummedCopy::kPacks; ++i)
      packs[i] = rows.repeating(summed_row(i, thread), byte);
  }
};

/// The own operands stay in registers. A swept tile is loaded once, a whole tile ahead, and written
/// to LDS both ways round.
template <class T, BackwardShape kShape>
class ResidentFeed {
  using Tiling = BackwardTiling<T, kShape>;
  using Core = CoreFor<T>;
  using Scores = typename Tiling::Scores;
  using Copy = typename Tiling::SummedCopy;
  using SweptTile = Tile<T, kShape.swept, kShape.head>;
  static constexpr int kSteps = SweptTile::kDepthBytes / Core::kStepBytes;

 public:
  struct Tiles {
    SweptTile swept[2];
    typename Tiling::SummedTile summed;
  };

  ROCD_INLINE ResidentFeed(const BackwardJob& job, Tiles& tiles, int wave_row)
      : job_(job), tiles_(tiles) {
#pragma unroll
    for (int operand = 0; operand < 2; ++operand) {
      const OperandRows rows = job.own_rows(operand);
#pragma unroll
      for (int i = 0; i < Tiling::kWide * kSteps; ++i) {
        const uint32_t row = wave_row + i / kSteps * Core::kColumns + Core::column();
        own_[operand][i] =
            Core::right_from(i % kSteps, [&](uint32_t byte) { return rows.padded(row, byte); });
      }
    }
  }

  ROCD_INLINE void start(Stop stop) {
    seek(stop);
    fetch();
  }

  template <class Publish>
  ROCD_INLINE void advance(Scores& scores, Scores& slopes, Stop stop, Stop next, bool wanted,
                           Publish publish) {
    barrier();
    store_swept(0);
    if (job_.needs_slopes()) {
      store_swept(1);
      Copy::store(tiles_.summed, staged_[0]);
    } else {
      Copy::store(tiles_.summed, staged_[1]);
    }
    publish();
    barrier();
    if (job_.has(next)) {
      if (kShape.general || next.head != stop.head) seek(next);
      fetch();
    }
    if (!wanted) return;
    multiply(scores, 0);
    if (job_.needs_slopes()) {
      multiply(slopes, 1);
    } else {
      Tiling::fill(slopes, 1.0f);
    }
  }

 private:
  ROCD_INLINE void seek(Stop stop) {
#pragma unroll
    for (int i = 0; i < 2; ++i) ahead_[i] = job_.swept_rows(i, stop);
  }

  ROCD_INLINE void fetch() {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      Tiling::fetch_summed(staged_[i], ahead_[i], 0, thread_index());
      ahead_[i] = ahead_[i].from(kShape.swept);
    }
  }

  ROCD_INLINE void store_swept(int operand) {
    const uint32_t origin = SweptTile::locate(Tiling::summed_row(0), Copy::row() * sizeof(T));
#pragma unroll
    for (int i = 0; i < Copy::kPacks; ++i) {
      tiles_.swept[operand].template at<Pack>(origin, Core::row_of_depth(i)) = staged_[operand][i];
    }
  }

  ROCD_INLINE void multiply(Scores& sums, int operand) {
    Tiling::fill(sums, 0.0f);
    Core::template multiply<Schedule{kShape.reads_ahead}>(
        sums, tiles_.swept[operand], 0,
        [&](int j, int step) { return own_[operand][j * kSteps + step]; });
  }

  const BackwardJob& job_;
  Tiles& tiles_;
  OperandRows ahead_[2];  ///< What is fetched next.
  Pack staged_[2][Copy::kPacks];
  typename Core::Operand own_[2][Tiling::kWide * kSteps];
};

/// Both sides pass through LDS a few columns at a time, as in GEMM, so any head fits.
template <class T, BackwardShape kShape>
class StreamedFeed {
  using Tiling = BackwardTiling<T, kShape>;
  using Core = CoreFor<T>;
  using Scores = typename Tiling::Scores;
  using SummedCopy = typename Tiling::SummedCopy;

  static constexpr uint32_t kChunkBytes = 128;
  using OwnTile = Tile<T, kShape.rows(), kChunkBytes / sizeof(T)>;
  using SweptTile = Tile<T, kShape.swept, kChunkBytes / sizeof(T)>;
  using OwnCopy = AlongDepth<OwnTile, Tiling::kThreads>;
  using SweptCopy = AlongDepth<SweptTile, Tiling::kThreads>;

 public:
  union Tiles {
    struct {
      OwnTile own;
      SweptTile swept;
    } chunk;
    typename Tiling::SummedTile summed;
  };

  ROCD_INLINE StreamedFeed(const BackwardJob& job, Tiles& tiles, int wave_row)
      : job_(job), tiles_(tiles), wave_row_(wave_row) {}

  ROCD_INLINE void start(Stop stop) {
    seek(stop, first_operand());
    fetch_chunk(0);
  }

  /// One loop serves both products: when the second begins, the first's sums become the slopes.
  template <class Publish>
  ROCD_INLINE void advance(Scores& scores, Scores& slopes, Stop stop, Stop next, bool wanted,
                           Publish publish) {
    Tiling::fill(scores, 1.0f);
    int operand = first_operand();
    do {
#pragma unroll
      for (int i = 0; i < Tiling::kHigh * Tiling::kWide; ++i) {
        slopes[i / Tiling::kWide][i % Tiling::kWide] = scores[i / Tiling::kWide][i % Tiling::kWide];
      }
      multiply(scores, stop, operand, wanted);
    } while (--operand >= 0);
    barrier();
    SummedCopy::store(tiles_.summed, staged_, thread_index_here());
    publish();
    barrier();
    if (job_.has(next)) start(next);
  }

 private:
  [[nodiscard]] ROCD_INLINE int first_operand() const { return job_.needs_slopes() ? 1 : 0; }

  /// Expects the first chunk in flight, and leaves in flight whatever comes after the last.
  ROCD_INLINE void multiply(Scores& sums, Stop stop, int operand, bool wanted) {
    Tiling::fill(sums, 0.0f);
    const uint32_t width = own_.width;
    uint32_t byte = 0;
    do {
      barrier();
      store_chunk(byte);
      barrier();
      byte += kChunkBytes;
      if (byte < width || operand > 0) {
        if (byte >= width) seek(stop, 0);
        fetch_chunk(byte < width ? byte : 0);
      } else {
        Tiling::fetch_summed(staged_, job_.swept_rows(job_.summed_operand(), stop),
                             job_.first_column, thread_index_here());
      }
      if (!wanted) continue;
      Core::template multiply<Schedule{.unrolled = 2}>(
          sums, tiles_.chunk.swept, 0,
          [&](int j, int step) { return Core::right(tiles_.chunk.own, wave_row_, j, step); });
    } while (byte < width);
  }

  ROCD_INLINE void seek(Stop stop, int operand) {
    own_ = job_.own_rows(operand);
    swept_ = job_.swept_rows(operand, stop);
  }

  ROCD_INLINE void fetch_chunk(uint32_t first_byte) {
    const int thread = thread_index_here();
    const uint32_t byte = first_byte + OwnCopy::depth(thread) * sizeof(T);
#pragma unroll
    for (int i = 0; i < OwnCopy::kPacks; ++i) {
      staged_[i] = own_.repeating(OwnCopy::row(i, thread), byte);
    }
#pragma unroll
    for (int i = 0; i < SweptCopy::kPacks; ++i) {
      staged_[OwnCopy::kPacks + i] = swept_.repeating(SweptCopy::row(i, thread), byte);
    }
  }

  ROCD_INLINE void store_chunk(uint32_t first_byte) {
    const int thread = thread_index_here();
    const bool within_width = first_byte + OwnCopy::depth(thread) * sizeof(T) < own_.width;
#pragma unroll
    for (int i = 0; i < OwnCopy::kPacks; ++i)
      OwnCopy::place(tiles_.chunk.own, i, thread) = staged_[i];
#pragma unroll
    for (int i = 0; i < SweptCopy::kPacks; ++i) {
      SweptCopy::place(tiles_.chunk.swept, i, thread) =
          within_width ? staged_[OwnCopy::kPacks + i] : Pack{};
    }
  }

  const BackwardJob& job_;
  Tiles& tiles_;
  const int wave_row_;
  OperandRows own_ = {}, swept_ = {};  ///< What chunks are fetched from.
  Pack staged_[max(OwnCopy::kPacks + SweptCopy::kPacks, SummedCopy::kPacks)];
};

}  // namespace rocd::impl::gpu
