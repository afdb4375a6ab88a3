// Which tiles the mask and the bias hide, and which they leave as they are. A pass reads both once
// for all the heads that share them, and the general kernels then look before they load.
#pragma once

#include "gpu/attention/sequence.hpp"

namespace rocd::impl::gpu {

/// Where the words of a sequence and KV head start. Packed queries follow on from the sequence
/// before, whose last block `words` steps over.
ROCD_INLINE KeyBits* words_of(const MaskMap& map, const Sequence& sequence, uint32_t kv_head) {
  const uint32_t block = map.rows > 1 ? sequence.first_query >> map.row_shift : 0;
  return static_cast<KeyBits*>(map.words.data) +
         offset_in(map.words, sequence.index, kv_head, block);
}

/// A thread for each key. The grid is (keys, block of rows, batch and KV head), of the map.
template <class Given>
struct MapMask {
  using Arguments = Given;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;

  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const MaskMap& map = arguments.map;
    const Index3 block = block_index(arguments.origin);
    const uint32_t batch = uniform(block.z / map.kv_heads),
                   kv_head = block.z - batch * map.kv_heads;
    const Sequence sequence(arguments.problem, batch);
    // Sequences that are not packed may share a map, so it ignores their lengths.
    const int keys = arguments.problem.cu_seqlens_k.data ? min(sequence.keys, map.keys) : map.keys;
    const int first = static_cast<int>(block.y << map.row_shift);
    const int end = min(first + (1 << map.row_shift), min(sequence.queries, map.rows));
    if (first >= end || static_cast<int>(block.x) * kThreads >= keys) return;
    const int key = static_cast<int>(block.x) * kThreads + thread_index();

    Column column;
    for (uint32_t head = 0; head < map.heads; ++head) {
      column.add(arguments.problem, batch, kv_head * map.heads + head,
                 {sequence.first_query + first, sequence.first_query + end},
                 sequence.first_key + min(key, keys - 1));
    }
    const uint32_t lane = lane_index();
    const KeyBits bits = {static_cast<uint32_t>(lanes_where(column.seen) >> lane),
                          static_cast<uint32_t>(lanes_where(column.plain) >> lane)};
    if (lane % kWordKeys != 0 || key >= keys) return;
    words_of(map, sequence, kv_head)[offset_in(map.words, 0, 0, block.y, key / kWordKeys)] = bits;
  }

 private:
  struct Column {
    bool seen = false, plain = true;

    /// Stops once no row can change the answer, so an ordinary bias is hardly read.
    ROCD_INLINE void add(const rocd_attention_problem& problem, uint32_t batch, uint32_t head,
                         Range rows, int key) {
      constexpr int kInFlight = 8;
      for (int first = rows.begin; first < rows.end && (!seen || plain); first += kInFlight) {
        uint8_t visible[kInFlight];
        float bias[kInFlight];
        const auto read = [&](const auto* data, const rocd_view& view, auto keep) {
          data += offset_in(view, batch, head, 0, key);
#pragma unroll
          for (int i = 0; i < kInFlight; ++i)
            keep(i, data[min(first + i, rows.end - 1) * view.stride[2]]);
        };
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          visible[i] = 1;
          bias[i] = 0.0f;
        }
        if (const auto* mask = static_cast<const uint8_t*>(problem.mask.data)) {
          read(mask, problem.mask, [&](int i, uint8_t value) { visible[i] = value; });
        }
        if (problem.bias.data) {
          with_type(problem.bias_type, problem.bias.data, [&]<class T>(T* data) {
            read(data, problem.bias, [&](int i, T value) { bias[i] = widen(value); });
          });
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          seen |= visible[i] != 0 && bias[i] != -kInfinity;
          plain &= visible[i] != 0 && bias[i] == 0.0f;
        }
      }
    }
  };
};

/// What some queries see of some keys.
struct Sight {
  uint64_t seen;  ///< A bit for each key. More than 64 wrap around.
  bool is_plain;  ///< Neither the mask nor the bias changes a score.

  /// A key that is seen, to be read in place of those that are not: they may hold NaN.
  [[nodiscard]] ROCD_INLINE uint32_t stand_in() const { return __builtin_ctzll(seen); }
};

/// The map of one sequence and KV head.
class MapReader {
 public:
  ROCD_INLINE MapReader(const MaskMap& map, const Sequence& sequence, uint32_t kv_head)
      : map_(map), words_(words_of(map, sequence, kv_head)) {}

  /// Neither range may be empty.
  [[nodiscard]] ROCD_INLINE Sight look(Range queries, Range keys) const {
    if (!map_.words.data) return {~uint64_t{0} >> max(0, 64 - (keys.end - keys.begin)), true};
    constexpr int kWord = kWordKeys;
    const uint32_t first = keys.begin, step = map_.words.stride[3];
    const uint32_t first_block = block_of(queries.begin), last_block = block_of(queries.end - 1);
    const int count = keys.end - keys.begin;
    const KeyBits* word = words_ + first / kWordKeys * step;
    Sight sight = {0, true};
    // `at` is where a word starts among the keys.
    for (int at = -static_cast<int>(first % kWordKeys); at < count; at += kWord, word += step) {
      KeyBits all = {0, ~0u};
      for (uint32_t block = first_block; block <= last_block; ++block) {
        const auto bits = bit_cast<KeyBits>(load_constant(word + block * map_.words.stride[2]));
        all = {all.seen | bits.seen, all.plain & bits.plain};
      }
      const uint32_t wanted = ~0u << max(-at, 0) & ~0u >> max(at + kWord - count, 0);
      const uint64_t seen = all.seen & wanted;
      sight.seen |= seen << (at & 63) | seen >> (-at & 63);
      sight.is_plain &= (all.plain & wanted) == wanted;
    }
    return sight;
  }

  /// `range`, without the tiles at either end in which `sight_of(tile)` sees nothing. The lanes
  /// each look at one.
  template <class SightOf>
  [[nodiscard]] ROCD_INLINE Range trimmed(Range range, int tile, SightOf sight_of) const {
    if (!map_.words.data || range.begin >= range.end) return range;
    const int count = (range.end - range.begin + tile - 1) / tile;
    int hidden[2] = {};
    for (int from_end = 0; from_end < 2; ++from_end) {
      uint64_t found = 0;
      int skipped = -kWave;
      while (found == 0 && (skipped += kWave) < count) {
        const int index = min(skipped + static_cast<int>(lane_index()), count - 1);
        const int first = range.begin + (from_end != 0 ? count - 1 - index : index) * tile;
        found = lanes_where(sight_of(Range{first, min(first + tile, range.end)}).seen != 0);
      }
      if (found == 0) return {range.begin, range.begin};
      hidden[0] = hidden[1];
      hidden[1] = skipped + __builtin_ctzll(found);
    }
    return {range.begin + hidden[0] * tile,
            min(range.end, range.begin + (count - hidden[1]) * tile)};
  }

 private:
  [[nodiscard]] ROCD_INLINE uint32_t block_of(int query) const {
    return static_cast<uint32_t>(min(query, map_.rows - 1)) >> map_.row_shift;
  }

  const MaskMap& map_;
  const KeyBits* words_;
};

}  // namespace rocd::impl::gpu
