// The passes before and after attention backward, which are linear in the lengths.
#pragma once

#include "common/large_rows.hpp"
#include "gpu/attention/logits.hpp"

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

    if (side == kQueries && block.x == 0 && block.y == 0) {
      // Packed sequences are all in one batch of the tensors.
      const int64_t count = problem.heads_k * (problem.cu_seqlens_q.data ? problem.batch : 1);
      for (int64_t i = thread_index(); i < count; i += kThreads) {
        arguments.large.flags[block.z * count + i] = 0;
      }
    }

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
        with_type(arguments.type, nullptr, [&]<class T>(T*) { delta = dot<T>(arguments, place); });
      }
    }
    delta = across_lanes(delta);
    if (side != kQueries || row >= rows || thread_index() % kLanes != 0) return;

    const float lse = *place.in<float>(problem.lse);
    *place.in<QueryStatistics>(arguments.statistics) =
        lse == -kInfinity || arguments.large.include(lse)
            ? QueryStatistics{kInfinity, 0.0f}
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

  /// This lane's part of out . dout.
  template <class T>
  static ROCD_INLINE float dot(const Arguments& arguments, const Place& place) {
    const rocd_attention_problem& problem = arguments.problem;
    const int columns = static_cast<int>(problem.dim_v);
    float sum = 0.0f;
    for_own_packs<T>(columns, [&](int column) {
      const auto out = read<T>(problem.out, place, column, columns);
      const auto dout = read<T>(problem.dout, place, column, columns);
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

/// The grid is (rows, heads, sequence) of the side. Nearly always, each thread reads one word.
template <Side kSide>
struct BackwardLargeRows {
  using Arguments = BackwardArguments;
  static constexpr int kThreads = kPlainThreads;
  using Shared = Nothing;

  struct Gain {
    const Arguments& arguments;
    uint32_t sequence;

    ROCD_INLINE float operator()(int head, uint32_t query, uint32_t key) const {
      if (arguments.dropout.threshold == 0) return 1.0f;
      const dropout::HeadMask mask = dropout::head_mask(
          dropout::call_key(arguments.problem), sequence * arguments.problem.heads_q + head);
      const bool dropped =
          dropout::draw(mask.of_row(query), mask.of_key(key)) < arguments.dropout.threshold;
      return dropped ? 0.0f : arguments.dropout.keep_scale;
    }
  };

  static ROCD_INLINE void run(const Arguments& launched, Shared&) {
    const Arguments& arguments = in_vector_registers(launched);
    const Index3 block = block_index(launched.origin);
    const LargeRowGradients<float, Gain> rows(arguments.problem, arguments.type, arguments.large,
                                              block.z, {arguments, block.z});
    const auto head = static_cast<int>(block.y);
    const int row = static_cast<int>(block.x) * kThreads + thread_index();
    kSide == kQueries ? rows.finish_query(head, row) : rows.finish_key(head, row);
  }
};

/// Sums a head's dsinks in a fixed order, after the large rows. The grid is the query heads.
struct BackwardSinks {
  using Arguments = BackwardArguments;
  static constexpr int kThreads = kPlainThreads;

  struct Shared {
    float sums[kThreads / kWave];
  };

  static ROCD_INLINE void run(const Arguments& arguments, Shared& shared) {
    const rocd_attention_problem& problem = arguments.problem;
    const uint32_t head = block_index(arguments.origin).x;
    const float sink = element<const float>(problem.sinks, head);
    float sum = 0.0f;
    for (uint32_t index = 0; index < problem.batch; ++index) {
      const Sequence sequence(problem, index);
      for (int query = thread_index(); sequence.keys > 0 && query < sequence.queries;
           query += kThreads) {
        sum -= term(arguments, sink, index, head, int64_t{sequence.first_query} + query);
      }
    }
    sum = sum_of_lanes<1>(sum);
    if (lane_index() == 0) shared.sums[wave_index()] = sum;
    barrier();
    if (thread_index() != 0) return;
    for (int wave = 1; wave < kThreads / kWave; ++wave) sum += shared.sums[wave];
    element<float>(problem.dsinks, head) = sum;
  }

 private:
  /// The sink's weight, times out . dout.
  static ROCD_INLINE float term(const Arguments& arguments, float sink, uint32_t sequence,
                                uint32_t head, int64_t row) {
    const rocd_view& lses = arguments.problem.lse;
    const float lse = static_cast<const float*>(lses.data)[offset_in(lses, sequence, head, row)];
    const int64_t at = offset_in(arguments.statistics, sequence, head, row);
    if (arguments.large.include(lse)) {
      const LargeRow large = arguments.large.rows[at];
      if (large.total == 0.0f) return 0.0f;
      return exp2((sink - static_cast<float>(large.highest)) * kLog2E) / large.total * large.delta;
    }
    const QueryStatistics own = static_cast<const QueryStatistics*>(arguments.statistics.data)[at];
    return exp2((sink - own.lse) * kLog2E) * own.delta * arguments.dropout.keep_scale;
  }
};

}  // namespace rocd::impl::gpu
