// Where forward's rows and keys are. Packing, paging, grouped heads and windows end here: the
// main loop sees only tables of offsets.
#pragma once

#include "gpu/attention/mask_map.hpp"

namespace rocd::impl::gpu {

/// One (query, head) pair.
struct Row {
  int query, head;

  [[nodiscard]] ROCD_INLINE int64_t offset(const rocd_view& view, const Sequence& sequence) const {
    return offset_in(view, sequence.index, head, int64_t{sequence.first_query} + query);
  }

  /// Of its first split in the workspace.
  [[nodiscard]] ROCD_INLINE int64_t partial_index(const AttentionArguments& arguments,
                                                  const Sequence& sequence) const {
    const rocd_attention_problem& problem = arguments.problem;
    return ((sequence.index * problem.heads_q + head) * problem.seq_q + query) * arguments.splits;
  }
};

/// A workgroup's share of the problem.
struct AttentionBlock {
  Sequence sequence;
  uint32_t first_head, kv_head, slice, split;
  MapReader map;
  int first_row, rows;  ///< No rows, if the sequence is shorter than the longest.
  Range queries, keys;

  ROCD_INLINE AttentionBlock(const AttentionArguments& arguments, Index3 block,
                             AttentionShape shape)
      : sequence(arguments.problem, block.z),
        first_head(block.y * arguments.group),
        kv_head(shape.dropout ? uniform(block.y / arguments.groups_per_kv_head) : block.y),
        map(arguments.map, sequence, kv_head) {
    const uint32_t slices = shape.any_head ? arguments.slices : 1;
    slice = uniform(block.x % slices);
    const KeySplit own = key_split(arguments, uniform(block.x / slices));
    const uint32_t from_last = uniform(own.tile), splits = splits_of(arguments, from_last);
    split = uniform(own.index);
    first_row = static_cast<int>(arguments.row_tiles - 1 - from_last) * shape.rows();
    rows = min(shape.rows(), sequence.queries * arguments.group - first_row);

    // The split follows the lengths on the device, so a captured graph stays balanced as they grow.
    queries = {uniform(row(arguments, 0).query),
               uniform(row(arguments, max(rows, 1) - 1).query) + 1};
    Range all = visible(arguments, 0, max(rows, 1) - 1);
    if (shape.general && rows > 0) {
      all = map.trimmed(all, shape.keys, [&](Range tile) { return map.look(queries, tile); });
    }
    const uint32_t count = max(0, all.end - all.begin);
    const uint32_t tiles = (count + shape.keys - 1) / shape.keys;
    const int share = static_cast<int>(uniform((tiles + splits - 1) / splits)) * shape.keys;
    keys.begin = all.begin + static_cast<int>(split) * share;
    keys.end = keys.begin + min(share, static_cast<int>(count) - static_cast<int>(split) * share);
  }

  [[nodiscard]] ROCD_INLINE Row row(const AttentionArguments& arguments, int index) const {
    const uint32_t group = arguments.group;
    const uint32_t number = first_row + index;
    return {static_cast<int>(number / group), static_cast<int>(first_head + number % group)};
  }

  /// The keys that any of these rows sees. All lanes must pass the same rows.
  [[nodiscard]] ROCD_INLINE Range visible(const AttentionArguments& arguments, int first,
                                          int last) const {
    return sequence.visible(arguments, uniform(row(arguments, first).query),
                            uniform(row(arguments, last).query));
  }
};

/// Goes through a block's tiles of keys, with a thread for each key. A key that is not to be read,
/// such as one past the range, stands for one that is. Pages are looked up a tile ahead, to hide
/// that load.
template <int kKeys, bool kGeneral>
class KeyFinder {
 public:
  ROCD_INLINE KeyFinder(const rocd_attention_problem& problem, const AttentionBlock& block)
      : problem_(problem), block_(block), page_(static_cast<int>(block.sequence.index)) {}

  /// Moves to the first tile from `first` on that is not hidden, and returns where that starts.
  ROCD_INLINE int seek(int first) {
    const int end = block_.keys.end;
    if constexpr (kGeneral) {
      Sight sight = {};
      for (; first < end; first += kKeys) {
        sight = block_.map.look(block_.queries, {first, min(first + kKeys, end)});
        if (sight.seen != 0) break;
      }
      plain_tiles_ = plain_tiles_ * 2 + (sight.is_plain ? 1 : 0);
      if (first < end && thread_index() < kKeys) {
        const uint32_t key = thread_index_here();
        find(first + static_cast<int>((sight.seen >> key & 1) != 0 ? key : sight.stand_in()));
      }
    } else if (thread_index() < kKeys) {
      find(min(first + thread_index_here(), end - 1));
    }
    return first;
  }

  /// Of the tile whose scores are at hand, after which two more have been sought.
  [[nodiscard]] ROCD_INLINE bool is_plain() const { return !kGeneral || (plain_tiles_ & 4) != 0; }

  /// Of this thread's key, in the tile that was sought last.
  [[nodiscard]] ROCD_INLINE int64_t offset(const rocd_view& view) const {
    return offset_in(view, page_, block_.kv_head, row_);
  }

 private:
  ROCD_INLINE void find(int key) {
    row_ = block_.sequence.first_key + key;
    const rocd_view& table = problem_.block_table;
    if (!table.data) return;
    const auto page_size = static_cast<uint32_t>(problem_.rows_k);
    page_ = static_cast<const int32_t*>(
        table.data)[offset_in(table, block_.sequence.index, row_ / page_size, 0)];
    row_ %= page_size;
  }

  const rocd_attention_problem& problem_;
  const AttentionBlock& block_;
  uint32_t plain_tiles_ = 0;  ///< A bit for each, the latest lowest.
  uint32_t page_;             ///< The sequence, if there are no pages.
  uint32_t row_ = 0;
};

}  // namespace rocd::impl::gpu
