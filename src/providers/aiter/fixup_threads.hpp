// What each thread of the fix-up kernels does.
#pragma once

#include "common/large_rows.hpp"
#include "providers/aiter/fixups.hpp"

namespace rocd::impl::aiter {

struct Rows {
  long first, count;
};

ROCD_PER_THREAD Rows rows_of(const rocd_vector& cu_seqlens, long sequence, long length) {
  const auto* starts = static_cast<const int32_t*>(cu_seqlens.data);
  if (starts == nullptr) return {0, length};
  return {starts[sequence], starts[sequence + 1] - starts[sequence]};
}

template <class T>
ROCD_PER_THREAD T* row_of(const rocd_view& view, long sequence, long head, long row) {
  return static_cast<T*>(view.data) + sequence * view.stride[0] + head * view.stride[1] +
         row * view.stride[2];
}

/// A thread's columns, which it moves with one instruction.
class alignas(16) Columns {
 public:
  ROCD_PER_THREAD static Columns of(const float* values, rocd_type type) {
    Columns columns;
    for (int i = 0; i < kColumnsPerThread; ++i)
      store_element(columns.bits_, narrow(type), i, values[i]);
    return columns;
  }

  ROCD_PER_THREAD static Columns at(const uint16_t* from) {
    Columns columns;
    __builtin_memcpy(columns.bits_, __builtin_assume_aligned(from, 16), sizeof bits_);
    return columns;
  }

  ROCD_PER_THREAD void store(uint16_t* to) const {
    __builtin_memcpy(__builtin_assume_aligned(to, 16), bits_, sizeof bits_);
  }

  [[nodiscard]] ROCD_PER_THREAD float get(int i, rocd_type type) const {
    return load_element(bits_, narrow(type), i);
  }

 private:
  /// Tells the compiler that it is not f32.
  ROCD_PER_THREAD static rocd_type narrow(rocd_type type) {
    return type == ROCD_TYPE_F16 ? ROCD_TYPE_F16 : ROCD_TYPE_BF16;
  }

  unsigned char bits_[2 * kColumnsPerThread];
};

inline constexpr float kInfinity = __builtin_huge_valf();

/// AITER's exponent is score * scale less the rounded product of the largest score and the scale.
/// From about 2^30 that rounding makes a row zeros or NaN, and its LSE tells.
ROCD_PER_THREAD bool is_ordinary(float logit) { return __builtin_fabsf(logit) < 0x1p24F; }

/// Works a row out again, by the arithmetic of LargeRowGradients. It changes nothing unless some
/// logit explains AITER's result, or else it would hide a broken kernel from the probe.
ROCD_PER_THREAD void attend(const Buffers& args, long sequence, long head, long row, Rows keys,
                            float& lse) {
  constexpr int kValues = 128;
  const rocd_attention_problem& p = args.problem;
  const long kv_head =
      static_cast<int>(head) / (static_cast<int>(p.heads_q) / static_cast<int>(p.heads_k));
  const auto* query = row_of<const uint16_t>(p.q, sequence, head, row);
  float sums[kValues] = {}, highest = -kInfinity, total = 0;
  bool is_explained = false;
  for (long key = keys.first; key < keys.first + keys.count && !__builtin_isnan(total); ++key) {
    const auto* k = row_of<const uint16_t>(p.k, sequence, kv_head, key);
    const auto* v = row_of<const uint16_t>(p.v, sequence, kv_head, key);
    float score = 0;
    for (long i = 0; i < p.dim; ++i) {
      score = __builtin_fmaf(load_element(query, ROCD_TYPE_BF16, i),
                             load_element(k, ROCD_TYPE_BF16, i), score);
    }
    const float logit = __builtin_fmaf(score, p.scale, 0);
    is_explained |= !is_ordinary(2 * logit);
    if (logit == -kInfinity) continue;
    const float next = logit > highest ? logit : highest;
    const float kept = __builtin_expf(highest - next), weight = __builtin_expf(logit - next);
    highest = next;
    total = total * kept + weight;
#pragma GCC unroll 128
    for (int i = 0; i < kValues; ++i)
      sums[i] = sums[i] * kept + weight * load_element(v, ROCD_TYPE_BF16, i);
  }
  if (!is_explained) return;
  auto* out = row_of<uint16_t>(p.out, sequence, head, row);
  const float factor = total == 0 ? 0 : 1 / total;
#pragma GCC unroll 128
  for (int i = 0; i < kValues; ++i) store_element(out, ROCD_TYPE_BF16, i, sums[i] * factor);
  lse = highest + __builtin_logf(total);
}

ROCD_PER_THREAD void finish_rows(const Buffers& args, long thread, long head, long sequence) {
  const rocd_attention_problem& p = args.problem;
  const Rows queries = rows_of(p.cu_seqlens_q, sequence, p.seq_q);
  if (thread >= queries.count) return;
  const long row = queries.first + thread;
  float lse = *row_of<float>(args.lse, sequence, head, row);
  const bool is_usable = is_ordinary(lse);
  if (!is_usable) {
    Rows keys = rows_of(p.cu_seqlens_k, sequence, p.seq_k);
    if (args.is_causal) keys.count -= queries.count - 1 - thread;
    attend(args, sequence, head, row, keys, lse);
  }
  if (p.lse.data != nullptr && (!is_usable || p.lse.data != args.lse.data)) {
    *row_of<float>(p.lse, sequence, head, row) = lse;
  }
}

/// AITER gives a row no weights if its LSE is +inf.
ROCD_PER_THREAD void ready_rows(const Buffers& args, long thread, long head, long sequence) {
  const rocd_attention_problem& p = args.problem;
  if (thread == 0 && head < p.heads_k) args.large.flags[sequence * p.heads_k + head] = 0;
  const Rows queries = rows_of(p.cu_seqlens_q, sequence, p.seq_q);
  if (thread >= queries.count) return;
  const long row = queries.first + thread;

  const auto* out = row_of<const uint16_t>(p.out, sequence, head, row);
  const auto* dout = row_of<const uint16_t>(p.dout, sequence, head, row);
  float delta = 0;
  for (long line = 0; line < p.dim_v; line += 64) {
    // Unrolled, so that a cache line's loads are in flight together.
#pragma GCC unroll 8
    for (int column = 0; column < 64; column += kColumnsPerThread) {
      const Columns a = Columns::at(out + line + column), b = Columns::at(dout + line + column);
      float sum = 0;
      for (int i = 0; i < kColumnsPerThread; ++i) sum += a.get(i, args.type) * b.get(i, args.type);
      delta += sum;
    }
  }
  *row_of<float>(args.delta, sequence, head, row) = delta;

  const float lse = *row_of<const float>(p.lse, sequence, head, row);
  *row_of<float>(args.lse, sequence, head, row) =
      lse == -kInfinity || args.large.include(lse) ? kInfinity : lse;
}

ROCD_PER_THREAD void sum_heads(const uint16_t* first, long stride, int heads, rocd_type type,
                               uint16_t* to) {
  float sums[kColumnsPerThread] = {};
  for (int head = 0; head < heads; ++head) {
    const Columns part = Columns::at(first + head * stride);
    for (int i = 0; i < kColumnsPerThread; ++i) sums[i] += part.get(i, type);
  }
  Columns::of(sums, type).store(to);
}

ROCD_PER_THREAD void gather_gradients(const Buffers& args, long thread, long head, long sequence) {
  const rocd_attention_problem& p = args.problem;
  const auto per_row = static_cast<uint32_t>(p.dim) / kColumnsPerThread;
  const long row = static_cast<uint32_t>(thread) / per_row;
  const long column = (thread - row * per_row) * kColumnsPerThread;

  const Rows queries = rows_of(p.cu_seqlens_q, sequence, p.seq_q);
  if (row < queries.count) {
    const long query = queries.first + row;
    Columns::of(row_of<const float>(args.dq, sequence, head, query) + column, args.type)
        .store(row_of<uint16_t>(p.dq, sequence, head, query) + column);
  }

  const Rows keys = rows_of(p.cu_seqlens_k, sequence, p.seq_k);
  const int group = static_cast<int>(p.heads_q) / static_cast<int>(p.heads_k);
  // AITER writes nothing for a sequence without queries.
  const int parts = queries.count > 0 ? group : 0;
  if (head >= p.heads_k || row >= keys.count || parts == 1) return;
  const long key = keys.first + row;
  sum_heads(row_of<const uint16_t>(args.dk, sequence, head * group, key) + column,
            args.dk.stride[1], parts, args.type,
            row_of<uint16_t>(p.dk, sequence, head, key) + column);
  sum_heads(row_of<const uint16_t>(args.dv, sequence, head * group, key) + column,
            args.dv.stride[1], parts, args.type,
            row_of<uint16_t>(p.dv, sequence, head, key) + column);
}

struct NoDropout {
  ROCD_PER_THREAD float operator()(int, int, int) const { return 1; }
};

ROCD_PER_THREAD LargeRowGradients<float, NoDropout> large_rows(const Buffers& args, long sequence) {
  return {args.problem, args.type, args.large, sequence, {}};
}

ROCD_PER_THREAD void finish_queries(const Buffers& args, long row, long head, long sequence) {
  large_rows(args, sequence).finish_query(static_cast<int>(head), static_cast<int>(row));
}

ROCD_PER_THREAD void finish_keys(const Buffers& args, long key, long kv_head, long sequence) {
  large_rows(args, sequence).finish_key(static_cast<int>(kv_head), static_cast<int>(key));
}

}  // namespace rocd::impl::aiter
