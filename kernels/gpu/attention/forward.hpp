// Flash attention, forward. For each tile of keys a wave computes
//
//     scores(key, row) = K Q^T        values(column, row) += V^T softmax(scores)
//
// K and V take turns in one LDS buffer. While either is multiplied, the other is on its way from
// memory into registers.
#pragma once

#include "gpu/attention/head_columns.hpp"
#include "gpu/attention/row_table.hpp"

namespace rocd::impl::gpu {

template <class T, AttentionShape kShape>
class Attention {
  using Core = CoreFor<T>;
  using Fragment = typename Core::Fragment;

  static constexpr int kHead = kShape.head;
  static constexpr int kKeys = kShape.keys;
  static constexpr int kRows = kShape.rows();
  static constexpr int kWide = kShape.wave_rows / Core::kColumns;
  static constexpr int kScoreHigh = kKeys / kFragmentRows;
  static constexpr int kValueHigh = kHead / kFragmentRows;
  // Queries that are bound for registers pass through the keys' buffer.
  static constexpr int kQueryTileRows = kShape.queries_in_lds ? kRows : kKeys;
  // With two waves on a SIMD, nothing else hides the latency of LDS.
  static constexpr Schedule kSchedule = {
      .reads_ahead = kTarget.is_cdna() && sizeof(T) == 2 && kHead == 128 && kWide > 1 ? 4 : 0,
      .unrolled = kShape.any_head ? 1 : 2};
  // Zeroing the packs ends their old values' lives, which the most crowded kernels need.
  static constexpr bool kPadsLoads = kShape.general || kShape.any_head;
  static constexpr int kTableRows = max(kRows, kQueryTileRows);

  using KeyTile = Tile<T, kKeys, kHead>;
  using ValueTile = Tile<T, kHead, kKeys>;
  using QueryTile = Tile<T, kQueryTileRows, kHead>;
  using Options = Logits<T, kScoreHigh, kWide, true, kShape.general>;
  using Cache = HeadColumns<T, kShape.general>;
  using Softmax = OnlineSoftmax<T, kScoreHigh, kWide>;
  using Scores = typename Softmax::Scores;

  struct KeyOffsets {
    int64_t k[kKeys], v[kKeys];
  };

 public:
  using Arguments = AttentionArguments;
  static constexpr int kThreads = kShape.waves * kWave;
  static_assert(kThreads >= kTableRows && kThreads >= kKeys);

  struct Shared {
    union {
      KeyTile keys;
      ValueTile values;
      Outlet<T, kValueHigh> outlets[kShape.waves];
    };
    Choose<kShape.queries_in_lds, QueryTile, Nothing> queries;
    Relay<T, kRows, kKeys> relay;
    KeyOffsets key_offsets[2];
    RowTable<T, kTableRows, kShape.general> rows;
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const AttentionBlock block(arguments, interleaved_block(arguments), kShape);
    if (block.rows <= 0) return;
    Attention attention(arguments, block, shared);
    if (block.keys.begin < block.keys.end) attention.attend();
    attention.finish();
  }

 private:
  using KeyCopy = AlongDepth<KeyTile, kThreads>;
  using ValueCopy = AlongRows<ValueTile, kThreads>;

  ROCD_INLINE Attention(const Arguments& arguments, const AttentionBlock& block, Shared& shared)
      : arguments_(arguments),
        problem_(arguments.problem),
        block_(block),
        shared_(shared),
        wave_row_(static_cast<int>(wave_index()) * kShape.wave_rows),
        k_(Cache::of(problem_.k, problem_.dim, problem_.kv_type)),
        v_(Cache::of(problem_.v, problem_.dim_v, problem_.kv_type).from(first_column())),
        finder_(problem_, block),
        options_(problem_, arguments.inverse_softcap),
        softmax_(options_.unit()) {
    // An initialiser would become a rolled loop, which keeps the whole object out of registers.
#pragma unroll
    for (int i = 0; i < kValueHigh * kWide; ++i) values_[i / kWide][i % kWide] = Fragment{};
  }

  /// Of V and of the output.
  [[nodiscard]] ROCD_INLINE int first_column() const {
    return static_cast<int>(block_.slice) * kHead;
  }

  ROCD_INLINE void attend() {
    const Range keys = block_.keys;
    const int last_row = min(wave_row_ + kShape.wave_rows, block_.rows) - 1;
    const Range seen_by_any = block_.visible(arguments_, wave_row_, last_row);
    Range seen_by_all = block_.visible(arguments_, last_row, wave_row_);
    seen_by_all.end = options_.is_linear() ? min(seen_by_all.end, keys.end) : 0;

    const bool drops = kShape.dropout && arguments_.dropout.threshold != 0;

    shared_.rows.describe(arguments_, block_);
    int first = finder_.seek(keys.begin);
    if (kShape.general && first >= keys.end) return;
    publish_offsets(shared_.key_offsets[0]);
    barrier();
    fetch_keys(shared_.key_offsets[0], 0);
    int next = finder_.seek(first + kKeys);
    if constexpr (!kShape.any_head) load_queries(0);

    for (int turn = 0, start = first, after = 0; first < keys.end;
         first = next, next = after, turn ^= 1) {
      if (!kShape.general) next = first + kKeys;  // As it is, but this way it takes no register.
      const bool wanted =
          wave_row_ < block_.rows && first < seen_by_any.end && first + kKeys > seen_by_any.begin;
      Scores scores;
      score(scores, shared_.key_offsets[turn], wanted, first == start);
      barrier();
      store_values(shared_.key_offsets[turn]);
      publish_offsets(shared_.key_offsets[turn ^ 1]);
      barrier();
      if (next < keys.end) fetch_keys(shared_.key_offsets[turn ^ 1], 0);
      after = finder_.seek(next + kKeys);
      if (!wanted) continue;
      if (first < seen_by_all.begin || first + kKeys > seen_by_all.end || !finder_.is_plain()) {
        options_.adjust(scores, shared_.rows.columns + wave_row_,
                        {first, keys.end - 1, finder_.is_plain(), 3});
      } else {
        options_.scale(scores);
      }
      softmax_.update(scores, values_);
      if (drops) drop(scores, first);
      shared_.relay.template multiply<kSchedule>(values_, shared_.values, scores, wave_row_);
    }
  }

  /// Of the tile that was sought last.
  ROCD_INLINE void publish_offsets(KeyOffsets& offsets) {
    if (thread_index() >= kKeys) return;
    const uint32_t key = thread_index_here();
    offsets.k[key] = finder_.offset(problem_.k);
    offsets.v[Core::depth_of_row(key)] = finder_.offset(problem_.v);
  }

  ROCD_INLINE void fetch(const Cache& cache, const int64_t* offsets, int step, int column) {
    if constexpr (kPadsLoads) {
      cache.fetch(staged_, offsets, step, column);
    } else {
      cache.fetch_unpadded(staged_, offsets, step, column);
    }
  }

  ROCD_INLINE void fetch_keys(const KeyOffsets& offsets, int column) {
    const int thread = thread_index_here();
    fetch(k_.from(column), offsets.k + KeyCopy::row(0, thread), KeyCopy::kRowStep,
          KeyCopy::depth(thread));
  }

  ROCD_INLINE void store_keys(const KeyOffsets& offsets, int column) {
    const Cache keys = k_.from(column);
    keys.convert(staged_);
    if (keys.in_packs()) {
      KeyCopy::store(shared_.keys, staged_);
      if (kPadsLoads || keys.columns >= kHead || KeyCopy::depth() < keys.columns) return;
      const Pack zeros[KeyCopy::kPacks] = {};
      return KeyCopy::store(shared_.keys, zeros);
    }
    gather<kThreads>(shared_.keys, [&](int key, int at) { return keys.read(offsets.k[key], at); });
  }

  ROCD_INLINE void store_values(const KeyOffsets& offsets) {
    v_.convert(staged_);
    if (v_.in_packs()) return ValueCopy::store(shared_.values, staged_);
    gather<kThreads>(shared_.values, [&](int at, int key) { return v_.read(offsets.v[key], at); });
  }

  ROCD_INLINE void copy_queries(QueryTile& tile, const int64_t* offsets, int column) {
    using Copy = AlongDepth<QueryTile, kThreads>;
    const HeadColumns<T> queries = HeadColumns<T>::of(problem_.q, problem_.dim).from(column);
    if (!queries.in_packs()) {
      return gather<kThreads>(tile,
                              [&](int row, int at) { return queries.read(offsets[row], at); });
    }
    constexpr int kInFlight = min(Copy::kPacks, kShape.any_head ? 2 : 4);
    const int thread = thread_index_here();
    for (int first = 0; first < Copy::kPacks; first += kInFlight) {
      Pack packs[kInFlight];
      queries.fetch(packs, offsets + Copy::row(first, thread), Copy::kRowStep, Copy::depth(thread));
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) Copy::place(tile, first + i, thread) = packs[i];
    }
  }

  /// A barrier must follow.
  ROCD_INLINE void load_queries(int column) {
    if constexpr (kShape.queries_in_lds) {
      if constexpr (kShape.any_head) barrier();
      copy_queries(shared_.queries, shared_.rows.offsets, column);
    } else {
      for (int first = 0; first < block_.rows; first += kKeys) {
        barrier();
        copy_queries(shared_.keys, shared_.rows.offsets + first, column);
        barrier();
        if (wave_row_ / kKeys * kKeys != first) continue;
#pragma unroll
        for (int i = 0; i < kWide * kQuerySteps; ++i) {
          queries_[i] = Core::right(shared_.keys, wave_row_ % kKeys, i % kWide, i / kWide);
        }
      }
    }
  }

  static ROCD_INLINE void clear(Scores& scores) {
#pragma unroll
    for (int i = 0; i < kScoreHigh * kWide; ++i) scores[i / kWide][i % kWide] = Fragment{};
  }

  /// Expects the tile's first columns of K in flight, and leaves its V in flight.
  ROCD_INLINE void score(Scores& scores, const KeyOffsets& offsets, bool wanted, bool first_tile) {
    const int columns = kShape.any_head ? k_.columns : kHead;
    int column = 0;
    if constexpr (kShape.any_head) clear(scores);
    do {
      if (kShape.any_head && (first_tile || columns > kHead)) load_queries(column);
      barrier();
      store_keys(offsets, column);
      barrier();
      column += kHead;
      if (column < columns) {
        fetch_keys(offsets, column);
      } else {
        // These have no registers left for the addresses.
        const bool crowded = (kTarget.family == Family::kRdna4 && kWide > 1) ||
                             (kWave == 32 && kShape.general && kShape.any_head);
        const int thread = crowded ? thread_index_here() : thread_index();
        fetch(v_, offsets.v + ValueCopy::depth(0, thread), 1, ValueCopy::row(thread));
      }
      if (!wanted) continue;
      if constexpr (!kShape.any_head) clear(scores);  // Here the zeros are the products' constants.
      Core::template multiply<kSchedule>(scores, shared_.keys, 0, [&](int j, int step) {
        if constexpr (kShape.queries_in_lds) {
          return Core::right(shared_.queries, wave_row_, j, step);
        } else {
          return queries_[step * kWide + j];
        }
      });
    } while (column < columns);
  }

  /// With dropout a tile holds one head, so its rows are successive queries.
  ROCD_INLINE void drop(Scores& weights, int first_key) const {
    Options::drop(weights, dropout_mask(problem_, block_.sequence, block_.first_head),
                  arguments_.dropout.threshold, block_.first_row + wave_row_, first_key);
  }

  ROCD_INLINE void finish() {
    barrier();
    softmax_.publish(shared_.rows.end.states + wave_row_);
    barrier();
    shared_.rows.finish(arguments_, block_, Softmax::kUnboost);
    barrier();
    if (wave_row_ >= block_.rows) return;
    shared_.outlets[wave_index()].drain(values_, [&](int row, int column, const float* sums) {
      if (wave_row_ + row >= block_.rows) return;
      shared_.rows.write(arguments_, wave_row_ + row, first_column() + column, sums);
    });
  }

  static constexpr int kQuerySteps = KeyTile::kDepthBytes / Core::kStepBytes;

  const Arguments& arguments_;
  const rocd_attention_problem& problem_;
  const AttentionBlock& block_;
  Shared& shared_;
  const int wave_row_;
  const Cache k_, v_;
  KeyFinder<kKeys, kShape.general> finder_;
  const Options options_;
  Softmax softmax_;
  Pack staged_[KeyCopy::kPacks];
  typename Core::Operand queries_[kShape.queries_in_lds ? 1 : kWide * kQuerySteps];
  Fragment values_[kValueHigh][kWide];
};

}  // namespace rocd::impl::gpu
