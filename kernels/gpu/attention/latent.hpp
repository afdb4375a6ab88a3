// Attention for a few rows of wide heads, as in decoding from DeepSeek's latent cache. A tile of K
// is loaded once for all the rows, and where V is its first columns the same registers give V too.
//
// The waves have the same rows. Four of them each score half the keys over half the columns; all
// then add those parts up alike, and each sums its own columns of V.
#pragma once

#include "gpu/attention/head_columns.hpp"
#include "gpu/attention/row_table.hpp"

namespace rocd::impl::gpu {

template <class T, AttentionShape kShape>
class LatentAttention {
  using Core = CoreFor<T>;
  using Fragment = typename Core::Fragment;

  static constexpr int kHead = kShape.head;
  static constexpr int kKeys = kShape.keys;
  static constexpr int kRows = kShape.rows();
  static constexpr int kWide = kRows / Core::kColumns;
  static constexpr int kScoreHigh = kKeys / kFragmentRows;
  static constexpr int kScoringWaves = 2 * kScoreHigh;
  static constexpr int kWaveColumns = kLatentValues / kShape.waves;
  static constexpr int kValueHigh = kWaveColumns / kFragmentRows;

  using KeyTile = Tile<T, kKeys, kHead>;
  using QueryTile = Tile<T, kRows, kHead>;
  using ValueTile = Tile<T, kLatentValues, kKeys>;
  using Options = Logits<T, kScoreHigh, kWide, true, true>;
  using Softmax = OnlineSoftmax<T, kScoreHigh, kWide>;
  using Cache = HeadColumns<T, true>;

  /// In the order of Core::depth_of_row.
  struct KeyOffsets {
    int64_t k[kKeys], v[kKeys];
  };

 public:
  using Arguments = AttentionArguments;
  static constexpr int kThreads = kShape.waves * kWave;

  /// A tile's parts lie just where they do in the whole.
  struct Shared {
    union {
      KeyTile keys;
      Tile<T, kKeys, kHead / 2> key_halves[2];
      struct {
        union {
          ValueTile values;
          Tile<T, kWaveColumns, kKeys> wave_values[kShape.waves];
        };
        Fragment scores[kScoringWaves][kWide][kWave];
      } scored;
      Outlet<T, kValueHigh> outlets[kShape.waves];
    };
    union {
      QueryTile queries;
      Tile<T, kRows, kHead / 2> query_halves[2];
    };
    Relay<T, kRows, kKeys, true> relay;
    KeyOffsets key_offsets[2];
    RowTable<T, kRows, true> rows;
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const AttentionBlock block(arguments, interleaved_block(arguments), kShape);
    if (block.rows <= 0) return;
    LatentAttention attention(arguments, block, shared);
    attention.attend();
    attention.finish();
  }

 private:
  using FrontCopy = AlongRows<ValueTile, kThreads>;
  using BackCopy = AlongDepth<Tile<T, kKeys, kHead - kLatentValues>, kThreads>;

  ROCD_INLINE LatentAttention(const Arguments& arguments, const AttentionBlock& block,
                              Shared& shared)
      : arguments_(arguments),
        problem_(arguments.problem),
        block_(block),
        shared_(shared),
        k_(Cache::of(problem_.k, problem_.dim, problem_.kv_type)),
        finder_(problem_, block),
        options_(problem_, arguments.inverse_softcap),
        softmax_(options_.unit()) {
#pragma unroll
    for (int i = 0; i < kValueHigh * kWide; ++i) values_[i / kWide][i % kWide] = Fragment{};
  }

  ROCD_INLINE void attend() {
    const int end = block_.keys.end;
    Range seen_by_all = block_.visible(arguments_, block_.rows - 1, 0);
    seen_by_all.end = options_.is_linear() ? min(seen_by_all.end, end) : 0;

    shared_.rows.describe(arguments_, block_);
    int first = finder_.seek(block_.keys.begin);
    if (first >= end) return;
    publish_offsets(shared_.key_offsets[0]);
    barrier();
    fetch_keys(shared_.key_offsets[0]);
    int next = finder_.seek(first + kKeys);
    load_queries();

    for (int turn = 0; first < end; turn ^= 1) {
      Pack values[FrontCopy::kPacks];
      barrier();
      store_keys(values);
      publish_offsets(shared_.key_offsets[turn ^ 1]);
      barrier();
      if (next < end) fetch_keys(shared_.key_offsets[turn ^ 1]);
      const int after = finder_.seek(next + kKeys);

      typename Softmax::Scores scores;
      score(scores, [&] { store_values(values, shared_.key_offsets[turn]); });
      if (first < seen_by_all.begin || first + kKeys > seen_by_all.end || !finder_.is_plain()) {
        options_.adjust(scores, shared_.rows.columns, {first, end - 1, finder_.is_plain(), 3});
      } else {
        options_.scale(scores);
      }
      softmax_.update(scores, values_);
      shared_.relay.multiply(values_, shared_.scored.wave_values[wave_index()], scores, 0);
      first = next;
      next = after;
    }
  }

  ROCD_INLINE void publish_offsets(KeyOffsets& offsets) {
    if (thread_index() >= kKeys) return;
    const uint32_t depth = Core::depth_of_row(thread_index_here());
    offsets.k[depth] = finder_.offset(problem_.k);
    offsets.v[depth] = finder_.offset(problem_.v);
  }

  ROCD_INLINE void load_queries() {
    constexpr int kRowThreads = kThreads / kRows;
    constexpr int kStep = kRowThreads * kPackSize<T>;
    constexpr int kPacks = (kHead + kStep - 1) / kStep;
    const int row = thread_index() / kRowThreads,
              first = thread_index() % kRowThreads * kPackSize<T>;
    const auto columns = static_cast<int>(problem_.dim);
    const T* const query = static_cast<const T*>(problem_.q.data) + shared_.rows.offsets[row];
    Pack packs[kPacks];
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      packs[i] = load<Pack>(query + min(first + i * kStep, columns - kPackSize<T>));
    }
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const int column = first + i * kStep;
      if (column < kHead)
        pack_at(shared_.queries, row, column) = column < columns ? packs[i] : Pack{};
    }
  }

  template <class Whole>
  static ROCD_INLINE Pack& pack_at(Whole& tile, uint32_t row, uint32_t column) {
    return tile.template at<Pack>(Whole::locate(row, column * sizeof(T)));
  }

  ROCD_INLINE void fetch_keys(const KeyOffsets& offsets) {
    const int thread = thread_index_here();
    k_.fetch(front_, offsets.k + FrontCopy::depth(0, thread), 1, FrontCopy::row(thread));
    k_.fetch(back_, offsets.k + BackCopy::row(0, thread), 0,
             kLatentValues + BackCopy::depth(thread));
  }

  /// Leaves this thread's packs of the first columns in `values`.
  ROCD_INLINE void store_keys(Pack (&values)[FrontCopy::kPacks]) {
    const int thread = thread_index_here();
    k_.convert(front_);
    k_.convert(back_);
#pragma unroll
    for (int i = 0; i < FrontCopy::kPacks; ++i) {
      const uint32_t key = Core::row_of_depth(FrontCopy::depth(i, thread));
      pack_at(shared_.keys, key, FrontCopy::row(thread)) = values[i] = front_[i];
    }
    pack_at(shared_.keys, Core::row_of_depth(BackCopy::row(0, thread)),
            kLatentValues + BackCopy::depth(thread)) = back_[0];
  }

  ROCD_INLINE void store_values(Pack (&values)[FrontCopy::kPacks], const KeyOffsets& offsets) {
    const int thread = thread_index_here();
    if (!arguments_.is_latent) {
      const Cache v = Cache::of(problem_.v, problem_.dim_v, problem_.kv_type);
      v.fetch(values, offsets.v + FrontCopy::depth(0, thread), 1, FrontCopy::row(thread));
      v.convert(values);
      // Waiting here keeps the wait, which would also be for the next keys, off the other path.
#pragma unroll
      for (Pack& pack : values) pack = pinned(pack);
    }
    FrontCopy::store(shared_.scored.values, values, thread);
  }

  /// `replace_keys` runs once the keys' tile is free.
  template <class Replace>
  ROCD_INLINE void score(typename Softmax::Scores& scores, Replace replace_keys) {
    const uint32_t wave = wave_index(), half = wave / kScoreHigh;
    Fragment part[1][kWide] = {};
    if (wave < kScoringWaves) {
      Core::multiply(
          part, shared_.key_halves[half], wave % kScoreHigh * kFragmentRows,
          [&](int j, int step) { return Core::right(shared_.query_halves[half], 0, j, step); });
    }
    barrier();
    replace_keys();
    auto& parts = shared_.scored.scores;
    if (wave < kScoringWaves) {
#pragma unroll
      for (int j = 0; j < kWide; ++j) parts[wave][j][lane_index()] = part[0][j];
    }
    barrier();
#pragma unroll
    for (int i = 0; i < kScoreHigh; ++i) {
#pragma unroll
      for (int j = 0; j < kWide; ++j) {
        scores[i][j] = parts[i][j][lane_index()] + parts[kScoreHigh + i][j][lane_index()];
      }
    }
  }

  ROCD_INLINE void finish() {
    barrier();
    if (wave_index() == 0) softmax_.publish(shared_.rows.end.states);
    barrier();
    shared_.rows.finish(arguments_, block_, Softmax::kUnboost);
    barrier();
    const int first_column = static_cast<int>(wave_index()) * kWaveColumns;
    shared_.outlets[wave_index()].drain(values_, [&](int row, int column, const float* sums) {
      if (row < block_.rows) shared_.rows.write(arguments_, row, first_column + column, sums);
    });
  }

  const Arguments& arguments_;
  const rocd_attention_problem& problem_;
  const AttentionBlock& block_;
  Shared& shared_;
  const Cache k_;
  KeyFinder<kKeys, true> finder_;
  const Options options_;
  Softmax softmax_;
  Pack front_[FrontCopy::kPacks], back_[BackCopy::kPacks];  ///< Of the next keys, in flight.
  Fragment values_[kValueHigh][kWide];
};

}  // namespace rocd::impl::gpu
