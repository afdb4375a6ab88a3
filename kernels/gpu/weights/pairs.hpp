// What the products share: which pairs a workgroup takes, their rows of x, and writing their sums.
#pragma once

#include "gpu/weights/convert.hpp"

namespace rocd::impl::gpu {

ROCD_INLINE int64_t pair_offset(const WeightsArguments& arguments, const rocd_view& view,
                                uint32_t pair) {
  return offset_in(view, 0, pair / arguments.picks, pair % arguments.picks);
}

ROCD_INLINE int32_t expert_of(const WeightsArguments& arguments, uint32_t pair) {
  const auto* experts = static_cast<const int32_t*>(arguments.experts.data);
  return experts ? experts[pair_offset(arguments, arguments.experts, pair)] : 0;
}

ROCD_INLINE bool is_expert(const WeightsArguments& arguments, int32_t expert) {
  return expert >= 0 && expert < arguments.weights.experts;
}

/// Lists one expert's pairs, or in workgroup 0 those that have none. Its blocks start where they
/// would if each earlier expert's last block were nearly empty, so it needs no other's count.
struct RoutePairs : PlainWeightsKernel {
  struct Shared {
    uint32_t before[kThreads], own[kThreads];
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const uint32_t bucket = block_index(arguments.origin).x, thread = thread_index();
    const auto bucket_of = [&](uint32_t pair) -> uint32_t {
      const int32_t expert = expert_of(arguments, pair);
      return is_expert(arguments, expert) ? expert + 1 : 0;
    };
    uint32_t before = 0, own = 0;
    for (uint32_t pair = thread; pair < arguments.pairs; pair += kThreads) {
      const uint32_t its = bucket_of(pair);
      before += its < bucket ? 1 : 0;
      own += its == bucket ? 1 : 0;
    }
    shared.before[thread] = before;
    shared.own[thread] = own;
    barrier();

    uint32_t first = 0, count = 0, slot = 0;
    for (uint32_t other = 0; other < min<uint32_t>(kThreads, arguments.pairs); ++other) {
      first += shared.before[other];
      slot += other < thread ? shared.own[other] : 0;
      count += shared.own[other];
    }
    for (uint32_t pair = thread; own > 0 && pair < arguments.pairs; pair += kThreads) {
      if (bucket_of(pair) == bucket) arguments.slots[first + slot++] = pair;
    }

    const uint32_t height = arguments.block_height;
    PairBlock* blocks = arguments.blocks + first / height + bucket;
    for (uint32_t i = thread; i <= (first + count) / height - first / height; i += kThreads) {
      const uint32_t done = min(i * height, count);
      blocks[i] = {static_cast<int32_t>(bucket) - 1, first + done, min(height, count - done)};
    }
  }
};

/// Copies x into contiguous rows, in the order of the tiles' columns and padded with zeros.
struct GatherRows : PlainWeightsKernel {
  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const Index3 block = block_index(arguments.origin);
    const uint32_t column = block.x * kThreads + thread_index();
    if (column >= arguments.depth) return;
    const uint32_t pair = block.y * (arguments.picks / arguments.copied_picks);
    const int32_t expert = expert_of(arguments, pair);
    with_type(arguments.type, arguments.x.data, [&]<class T>(T* to) {
      T value{};
      if (column < arguments.weights.k) {
        const int64_t source = source_column(arguments.weights, arguments.layout, arguments.tiles,
                                             is_expert(arguments, expert) ? expert : 0, column);
        const rocd_view& from = arguments.given_x;
        value = static_cast<const T*>(
            from.data)[pair_offset(arguments, from, pair) + source * from.stride[3]];
      }
      to[int64_t{block.y} * arguments.depth + column] = value;
    });
  }
};

template <class T>
ROCD_INLINE void write_sum(const WeightsArguments& arguments, uint32_t pair, uint32_t column,
                           float sum) {
  const int32_t expert = expert_of(arguments, pair);
  if (!is_expert(arguments, expert)) {
    sum = expert == -1 ? 0 : __builtin_nanf("");
  } else if (const auto* bias = static_cast<const T*>(arguments.bias.data)) {
    sum += widen<T>(bias[offset_in(arguments.bias, 0, 0, expert, column)]);
  }
  const rocd_view& out = arguments.out;
  static_cast<T*>(out.data)[pair_offset(arguments, out, pair) + column * out.stride[3]] =
      narrow<T>(sum);
}

/// One workgroup's part of a product. The grid is (tile of columns and split, block of pairs).
template <class T>
class PairShare {
 public:
  uint32_t first_row;   ///< Of W.
  uint32_t begin, end;  ///< Its columns of W, which are none if it has no expert.
  PairBlock block;

  ROCD_INLINE PairShare(const WeightsArguments& arguments, uint32_t width) : arguments_(arguments) {
    const Index3 index = block_index(arguments.origin);
    split_ = uniform(index.x / arguments.column_tiles);
    first_row = (index.x - split_ * arguments.column_tiles) * width;
    if (arguments.blocks) {
      block = arguments.blocks[index.y];
    } else {
      // With experts, a block is then one pair.
      const uint32_t first = index.y * arguments.block_height;
      block = {expert_of(arguments, first), first,
               min(arguments.block_height, arguments.pairs - first)};
    }
    block = {uniform(block.expert), uniform(block.first), uniform(block.count)};
    begin = split_ * arguments.split_depth;
    end = is_expert(arguments, block.expert) ? min(begin + arguments.split_depth, arguments.depth)
                                             : 0;
  }

  /// Those past the last stand for it.
  [[nodiscard]] ROCD_INLINE const T* x_row(uint32_t index) const {
    return static_cast<const T*>(arguments_.x.data) +
           pair_offset(arguments_, arguments_.x, pair(min(index, block.count - 1)));
  }

  /// A column past the end stands for the last, and meets zeros of x.
  [[nodiscard]] ROCD_INLINE uint32_t within(uint32_t column, uint32_t count = kOctet) const {
    return min(column, end - count);
  }

  /// Four adjacent sums of one pair.
  ROCD_INLINE void write(uint32_t index, uint32_t row, const float* sums) const {
    const auto n = static_cast<uint32_t>(arguments_.weights.n);
    if (index >= block.count) return;
    const uint32_t own = pair(index);
    for (uint32_t column = first_row + row; column < min(first_row + row + 4, n);
         ++column, ++sums) {
      if (arguments_.splits > 1) {
        arguments_.partial[(int64_t{split_} * arguments_.pairs + own) * n + column] = *sums;
      } else {
        write_sum<T>(arguments_, own, column, *sums);
      }
    }
  }

 private:
  [[nodiscard]] ROCD_INLINE uint32_t pair(uint32_t index) const {
    return arguments_.slots ? arguments_.slots[block.first + index] : block.first + index;
  }

  const WeightsArguments& arguments_;
  uint32_t split_;
};

/// Adds up the splits, in a fixed order. The grid is (columns, pair).
struct QuantizedReduce : PlainWeightsKernel {
  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const Index3 block = block_index(arguments.origin);
    const int64_t n = arguments.weights.n;
    const uint32_t column = block.x * kThreads + thread_index();
    if (column >= n) return;
    const float* partial = arguments.partial + block.y * n + column;
    float sum = 0;
#pragma unroll 4
    for (uint32_t split = 0; split < arguments.splits; ++split, partial += arguments.pairs * n)
      sum += *partial;
    with_type(arguments.type, nullptr,
              [&]<class T>(T*) { write_sum<T>(arguments, block.y, column, sum); });
  }
};

}  // namespace rocd::impl::gpu
