// The passes before and after attention backward, which are linear in the lengths.
#pragma once

#include "gpu/backward_weights.hpp"

namespace rocd::impl::gpu {

/// Works out each query's statistics, and copies those operands that the main loop could not read
/// in packs. The grid is (rows, query head and then KV head, batch of the tensors).
struct BackwardSetup {
  using Arguments = BackwardArguments;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;

  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const rocd_attention_problem& problem = arguments.problem;
    const Index3 block = block_index(arguments.origin);
    const Side side = block.y < problem.heads_q ? kQueries : kKeys;
    const int64_t rows = side == kQueries ? problem.rows_q : problem.rows_k;
    const int64_t row = int64_t{block.x} * kSetupRows + thread_index() / kLanes;
    const Place place = {block.z, side == kQueries ? block.y : block.y - problem.heads_q, row};

    // A row's gradients are linear in its dout, so scaling the copy of that corrects its weights.
    float total = 0.0f;
    if (problem.bias.data && side == kQueries && row < rows) {
      total = RecoveredWeights(arguments, place.batch, place.head, static_cast<int>(row))
                  .sum(thread_index() % kLanes, kLanes);
    }
    if (problem.bias.data) total = across_lanes(total);

    float delta = 0.0f;
    if (row < rows) {
      for (int i = 0; i < 2; ++i) {
        const BackwardOperand& operand = arguments.operands[side][i];
        if (!operand.source.data) continue;
        const int columns = static_cast<int>(i == 0 ? problem.dim : problem.dim_v);
        if (arguments.type == ROCD_TYPE_F32) {
          copy<uint32_t>(operand, place, columns);
        } else {
          copy<uint16_t>(operand, place, columns);
        }
      }
      if (side == kQueries) {
        with_type(arguments.type, nullptr,
                  [&]<class T>(T*) { delta = dot<T>(arguments, place, total); });
      }
    }
    delta = across_lanes(delta);
    if (side != kQueries || row >= rows || thread_index() % kLanes != 0) return;

    const float lse = *place.in<float>(problem.lse);
    *place.in<QueryStatistics>(arguments.statistics) =
        lse == -kInfinity ? QueryStatistics{kInfinity, 0.0f}
                          : QueryStatistics{lse, delta / arguments.dropout.keep_scale};
  }

 private:
  static constexpr int kLanes = kThreads / kSetupRows;

  struct Place {
    int64_t batch, head, row;

    template <class T>
    [[nodiscard]] ROCD_INLINE T* in(const rocd_view& view) const {
      return static_cast<T*>(view.data) + offset_in(view, batch, head, row);
    }
  };

  static ROCD_INLINE float across_lanes(float sum) {
#pragma unroll
    for (int mask = 1; mask < kLanes; mask *= 2) sum += exchange(sum, mask);
    return sum;
  }

  /// Zeros follow the last column.
  template <class T>
  static ROCD_INLINE Vector<T, kPackSize<T>> read(const rocd_view& view, const Place& place,
                                                  int column, int columns) {
    const T* const from = place.in<T>(view) + column * view.stride[3];
    Vector<T, kPackSize<T>> pack = {};
    if (view.stride[3] == 1 && column + kPackSize<T> <= columns) return load<decltype(pack)>(from);
    for (int i = 0; i < min(kPackSize<T>, columns - column); ++i)
      pack[i] = from[i * view.stride[3]];
    return pack;
  }

  template <class T, class Action>
  static ROCD_INLINE void for_own_packs(int columns, Action action) {
    for (int pack = thread_index() % kLanes; pack * kPackSize<T> < columns; pack += kLanes) {
      action(pack * kPackSize<T>);
    }
  }

  template <class Bits>
  static ROCD_INLINE void copy(const BackwardOperand& operand, const Place& place, int columns) {
    for_own_packs<Bits>(columns, [&](int column) {
      store(place.in<char>(operand.bytes) + column * sizeof(Bits),
            read<Bits>(operand.source, place, column, columns));
    });
  }

  /// This lane's part of out . dout, after dividing the copy of dout by `total` unless that is 0.
  template <class T>
  static ROCD_INLINE float dot(const Arguments& arguments, const Place& place, float total) {
    const rocd_attention_problem& problem = arguments.problem;
    const int columns = static_cast<int>(problem.dim_v);
    float sum = 0.0f;
    for_own_packs<T>(columns, [&](int column) {
      const auto out = read<T>(problem.out, place, column, columns);
      auto dout = read<T>(problem.dout, place, column, columns);
      if (total > 0.0f) {
        const float factor = 1.0f / total;
#pragma unroll
        for (int i = 0; i < kPackSize<T>; ++i) dout[i] = narrow<T>(widen<T>(dout[i]) * factor);
        store(place.in<char>(arguments.operands[kQueries][1].bytes) + column * sizeof(T), dout);
      }
#pragma unroll
      for (int i = 0; i < kPackSize<T>; ++i) sum = fma(widen<T>(out[i]), widen<T>(dout[i]), sum);
    });
    return sum;
  }
};

/// Adds up the parts of dk and dv, in a fixed order. The grid is (elements of the wider of the two,
/// KV head, sequence).
struct BackwardCombine {
  using Arguments = BackwardArguments;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;

  static ROCD_INLINE void run(const Arguments& arguments, Shared&) {
    const Index3 block = block_index(arguments.origin);
    const Sequence sequence(arguments.problem, block.z);
    // Only grids that the GPU could hold at once are split, so the count is small.
    const uint32_t index = block.x * kThreads + thread_index();
    for (uint32_t i = kDk; i <= kDv; ++i) {
      const GradientOutput& gradient = arguments.gradients[i];
      const int key = static_cast<int>(index / gradient.columns);
      if (key >= sequence.keys) continue;
      const auto* const parts = static_cast<const float*>(gradient.partial.data) + index;
      float sum = 0.0f;
#pragma unroll 4
      for (uint32_t part = 0; part < gradient.parts; ++part) {
        sum += parts[offset_in(gradient.partial, block.z, block.y * gradient.parts + part, 0)];
      }
      const int64_t at = offset_in(gradient.view, block.z, block.y,
                                   int64_t{sequence.first_key} + key, index % gradient.columns);
      with_type(arguments.type, gradient.view.data,
                [&]<class T>(T* out) { out[at] = narrow<T>(sum); });
    }
  }
};

}  // namespace rocd::impl::gpu
