// A workgroup's share of attention backward. Packing, grouped heads, windows and the difference
// between queries and keys end here: the main loop sees an own side and a swept side.
#pragma once

#include "gpu/attention/logits.hpp"
#include "gpu/attention/mask_map.hpp"

namespace rocd::impl::gpu {

/// Successive rows of an operand. All lanes share the base, so a load takes one register of
/// address.
struct OperandRows {
  const char* data;
  uint32_t stride, width;  ///< In bytes.
  uint32_t last;           ///< Stands for the rows beyond it.
  uint64_t hidden;         ///< A bit for each row for which `stand_in` is read.
  uint32_t stand_in;

  /// Past the width, the last pack repeats. Only one factor of a product needs zeros there.
  [[nodiscard]] ROCD_INLINE Pack repeating(uint32_t row, uint32_t byte) const {
    row = (hidden >> row % 64 & 1) != 0 ? stand_in : min(row, last);
    // Told that both factors are short, the compiler multiplies at the full rate.
    const uint32_t start = row % kMostThreads * (stride % kRowBytesLimit);
    return load<Pack>(data + (start + min<uint32_t>(byte, width - sizeof(Pack))));
  }

  [[nodiscard]] ROCD_INLINE Pack padded(uint32_t row, uint32_t byte) const {
    const Pack pack = repeating(row, byte);
    return byte < width ? pack : Pack{};
  }

  [[nodiscard]] ROCD_INLINE OperandRows from(uint32_t row) const {
    return {data + row * stride, stride, width, last - row};
  }
};

/// One tile of the swept side.
struct Stop {
  uint32_t head;  ///< Of the queries.
  int first;
  Sight sight = {~uint64_t{0}, true};
};

class BackwardJob {
 public:
  ROCD_INLINE BackwardJob(const BackwardArguments& arguments, Index3 block, BackwardShape shape)
      : arguments_(arguments),
        problem_(arguments.problem),
        sequence_(problem_, block.z),
        kv_head_(block.y),
        shape_(shape),
        map_(arguments.map, sequence_, kv_head_) {
    uint32_t index = block.x;
    if (index >= arguments.gradients[kDv].first_workgroup) gradient_ = kDv;
    if (index >= arguments.gradients[kDq].first_workgroup) gradient_ = kDq;
    const GradientOutput& out = output();
    index -= out.first_workgroup;
    first_column = static_cast<int>(uniform(index % out.slices)) * shape.head;
    index = uniform(index / out.slices);
    part_ = uniform(index % out.parts);
    index = uniform(index / out.parts);

    first_head_ = kv_head_ * arguments.group + part_ * out.heads;
    end_head_ = min(first_head_ + out.heads, (kv_head_ + 1) * arguments.group);
    const int shift = Window::diagonal(problem_, sequence_.queries, sequence_.keys);
    if (own() == kQueries) {
      // Under a causal mask the last queries have the most work, so they start first.
      index = out.tiles - 1 - index;
      window = {shift, arguments.window_left, arguments.window_right, sequence_.keys};
    } else {
      window = {-shift, arguments.window_right, arguments.window_left, sequence_.queries};
    }
    first = static_cast<int>(index) * shape.rows();
    count = min(shape.rows(), (own() == kQueries ? sequence_.queries : sequence_.keys) - first);
    sweep = window.of(first, first + max(count, 1) - 1);
    if (shape.general && count > 0) {
      sweep = map_.trimmed(sweep, shape.swept, [&](Range tile) { return look(tile); });
    }
  }

  [[nodiscard]] ROCD_INLINE Side own() const { return gradient_ == kDq ? kQueries : kKeys; }
  [[nodiscard]] ROCD_INLINE Side swept() const { return gradient_ == kDq ? kKeys : kQueries; }
  [[nodiscard]] ROCD_INLINE bool needs_slopes() const { return gradient_ != kDv; }
  /// Which of the swept operands the gradient is a weighted sum of.
  [[nodiscard]] ROCD_INLINE int summed_operand() const { return needs_slopes() ? 0 : 1; }
  [[nodiscard]] ROCD_INLINE const GradientOutput& output() const {
    return arguments_.gradients[gradient_];
  }

  [[nodiscard]] ROCD_INLINE bool is_empty() const {
    return sweep.begin >= sweep.end || first_head_ >= end_head_;
  }
  [[nodiscard]] ROCD_INLINE Stop start() const { return visible_from({first_head_, sweep.begin}); }
  [[nodiscard]] ROCD_INLINE Stop after(Stop stop) const {
    const int next = stop.first + shape_.swept;
    return visible_from(next < sweep.end ? Stop{stop.head, next}
                                         : Stop{stop.head + 1, sweep.begin});
  }
  [[nodiscard]] ROCD_INLINE bool has(Stop stop) const { return stop.head < end_head_; }

  [[nodiscard]] ROCD_INLINE OperandRows own_rows(int operand) const {
    return rows(own(), operand, first_head_, first, count);
  }
  [[nodiscard]] ROCD_INLINE OperandRows swept_rows(int operand, Stop stop) const {
    OperandRows tile = rows(swept(), operand, stop.head, stop.first, sweep.end - stop.first);
    if (shape_.general && swept() == kKeys) {
      tile.hidden = ~stop.sight.seen;
      tile.stand_in = stop.sight.stand_in();
    }
    return tile;
  }

  /// Keys have zeros, so that a score's statistics are the sum of its two sides'.
  [[nodiscard]] ROCD_INLINE QueryStatistics own_statistics(int index) const {
    return statistics(own(), first_head_, first, min(index, count - 1));
  }
  [[nodiscard]] ROCD_INLINE QueryStatistics swept_statistics(Stop stop, int index) const {
    return statistics(swept(), stop.head, stop.first, min(index, sweep.end - 1 - stop.first));
  }

  /// Rows past the last stand for it, and are never written.
  template <bool kGeneral>
  ROCD_INLINE void describe(int index, Column<kGeneral>& column) const {
    const int position = first + min(index, count - 1);
    const Range seen = window.of(position, position);
    column.first = seen.begin;
    column.count = max(0, min(seen.end, sweep.end) - seen.begin);
    if constexpr (kGeneral) {
      column.bias_offset = position * problem_.bias.stride[axis_of(own())];
      column.mask_offset = position * problem_.mask.stride[axis_of(own())];
      column.diagonal = position + window.shift;
      column.slope = 0.0f;
    }
  }

  [[nodiscard]] ROCD_INLINE SweptSpan span(Stop stop) const {
    const auto start = [&](const rocd_view& view) {
      return offset_in(view, sequence_.index, stop.head, sequence_.first_query,
                       sequence_.first_key);
    };
    return {stop.first,
            sweep.end - 1,
            stop.sight.is_plain,
            axis_of(swept()),
            start(problem_.bias),
            start(problem_.mask),
            alibi_slope(problem_, sequence_, stop.head)};
  }

  /// With the own side as its rows.
  [[nodiscard]] ROCD_INLINE dropout::HeadMask draws(Stop stop) const {
    const dropout::HeadMask head = dropout_mask(problem_, sequence_, stop.head);
    return own() == kQueries ? head : dropout::HeadMask{head.key_salt, head.row_salt};
  }

  /// Of the first own row in the gradient or, if it has them, in its partial sums.
  [[nodiscard]] ROCD_INLINE int64_t output_offset() const {
    const GradientOutput& out = output();
    if (!out.partial.data) return offset(out.view, own(), first_head_, first);
    return offset_in(out.partial, sequence_.index, kv_head_ * out.parts + part_, first);
  }

  int first, count;  ///< The own rows. There are none if the sequence is shorter than the longest.
  int first_column;  ///< Of the gradient.
  Window window;
  Range sweep;

 private:
  [[nodiscard]] ROCD_INLINE int64_t offset(const rocd_view& view, Side side, uint32_t query_head,
                                           int row) const {
    const uint32_t start = side == kQueries ? sequence_.first_query : sequence_.first_key;
    return offset_in(view, sequence_.index, side == kQueries ? query_head : kv_head_, start + row);
  }

  [[nodiscard]] ROCD_INLINE OperandRows rows(Side side, int index, uint32_t query_head, int row,
                                             int available) const {
    const BackwardOperand& operand = arguments_.operands[side][index];
    return {
        static_cast<const char*>(operand.bytes.data) + offset(operand.bytes, side, query_head, row),
        static_cast<uint32_t>(operand.bytes.stride[2]), operand.width,
        static_cast<uint32_t>(available - 1)};
  }

  [[nodiscard]] ROCD_INLINE QueryStatistics statistics(Side side, uint32_t head, int row,
                                                       uint32_t index) const {
    if (side != kQueries) return {};
    const rocd_view& view = arguments_.statistics;
    return (static_cast<const QueryStatistics*>(view.data) + offset(view, side, head, row))[index];
  }

  /// In the bias and the mask.
  static constexpr int axis_of(Side side) { return side == kQueries ? 2 : 3; }

  [[nodiscard]] ROCD_INLINE Sight look(Range tile) const {
    const Range mine = {first, first + count};
    return map_.look(own() == kQueries ? mine : tile, own() == kQueries ? tile : mine);
  }

  /// The sweep ends in a tile that is not hidden, so there is one.
  [[nodiscard]] ROCD_INLINE Stop visible_from(Stop stop) const {
    if (!shape_.general) return stop;
    for (;; stop.first += shape_.swept) {
      stop.sight = look({stop.first, min(stop.first + shape_.swept, sweep.end)});
      if (stop.sight.seen != 0) return stop;
    }
  }

  const BackwardArguments& arguments_;
  const rocd_attention_problem& problem_;
  const Sequence sequence_;
  const uint32_t kv_head_;
  const BackwardShape shape_;
  const MapReader map_;
  Gradient gradient_ = kDk;
  uint32_t part_;
  uint32_t first_head_, end_head_;  ///< The query heads that add to the gradient.
};

}  // namespace rocd::impl::gpu
