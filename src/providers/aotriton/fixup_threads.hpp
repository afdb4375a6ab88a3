// What each thread of the fix-up kernels does, apart from backward's. Threads never cooperate.
#pragma once

#include "common/elements.hpp"
#include "providers/aotriton/fixups.hpp"

namespace rocd::impl::aotriton {

/// AOTriton starts each row's maximum at the lowest float, in units of log2. A row that stays there
/// has this LSE, a little less.
inline constexpr float kLowestRealLse = -2.35e38F;
inline constexpr float kInfinity = __builtin_huge_valf();

/// Before 0.14, forward rounds the bias times log2(e) to 16 bits, which moves LSE by up to 1.5
/// roundings of the bias, and so scales all of backward's weights alike. Up to here that is about
/// what plain arithmetic loses on ordinary logits. Both scale with the type's precision, so one
/// limit serves.
inline constexpr float kLargest16BitBias = 16;

/// A sequence's rows and keys, of which rows [first, last) see a key.
struct Sequence {
  int start_q, rows, start_k, keys;
  int first, last;

  [[nodiscard]] ROCD_PER_THREAD bool has_rows() const { return first < last; }
  [[nodiscard]] ROCD_PER_THREAD bool sees_keys(long row) const {
    return row >= first && row < last;
  }
};

ROCD_PER_THREAD Sequence packed_sequence(const SelectRows& args, long index) {
  const int start_q = args.cu_seqlens_q[index * args.stride_q];
  const int start_k = args.cu_seqlens_k[index * args.stride_k];
  const int rows = args.cu_seqlens_q[(index + 1) * args.stride_q] - start_q;
  const int keys = args.cu_seqlens_k[(index + 1) * args.stride_k] - start_k;
  Sequence sequence = {start_q, rows, start_k, keys, 0, rows};
  if (keys <= 0) {
    sequence.last = 0;
  } else if (args.bottom_right != 0) {
    sequence.first = rows > keys ? rows - keys : 0;
  } else if (rows - keys > args.window_left) {
    sequence.last = keys + args.window_left;
  }
  return sequence;
}

ROCD_PER_THREAD long slot_of(const SelectRows& args, long sequence) {
  return 2 * (args.sequences - 1 - sequence);
}

ROCD_PER_THREAD void seed_dropout(const SeedDropout& args, long thread, long, long) {
  // AOTriton adds an element's index to its offset, so consecutive offsets would give one mask,
  // shifted. Multiples of 2^64 over the golden ratio stay as far apart as any can.
  const uint64_t offset = args.offset + (args.device_offset != nullptr ? *args.device_offset : 0);
  if (thread == 0) *args.to = {args.seed, offset * 0x9e3779b97f4a7c15};
}

ROCD_PER_THREAD void select_rows(const SelectRows& args, long index, long, long) {
  if (index >= args.sequences) return;
  const Sequence sequence = packed_sequence(args, index);
  const long slot = slot_of(args, index);
  args.bounds_q[slot] = args.starts_q[slot] = sequence.start_q + sequence.first;
  args.bounds_q[slot + 1] = sequence.start_q + sequence.last;
  args.starts_q[slot + 1] = index == 0 ? args.total_rows : sequence.start_q + sequence.last;
  args.bounds_k[slot] = sequence.start_k;
  args.bounds_k[slot + 1] = sequence.start_k + (sequence.has_rows() ? sequence.keys : 0);
}

ROCD_PER_THREAD long offset_of(const StridedRows& rows, long sequence, long head, long row) {
  return sequence * rows.stride[0] + head * rows.stride[1] + row * rows.stride[2];
}

ROCD_PER_THREAD float dot(rocd_type type, const StridedRows& a, long at_a, const StridedRows& b,
                          long at_b, long count) {
  float sum = 0;
  for (long i = 0; i < count; ++i) {
    sum += load_element(a.data, type, at_a + i) * load_element(b.data, type, at_b + i);
  }
  return sum;
}

/// Of a dense problem with a bias. In double, where even the lowest float has room.
ROCD_PER_THREAD double score_of(const FinishRows& args, long sequence, long head, long row,
                                long key) {
  const float bias =
      load_element(args.bias.data, args.type, offset_of(args.bias, sequence, head, row) + key);
  if (bias == -kInfinity) return bias;
  const long key_row = offset_of(args.k, sequence, head / args.heads_per_kv_head, key);
  const long query = offset_of(args.q, sequence, head, row);
  return double{bias} + dot(args.type, args.q, query, args.k, key_row, args.dim) * args.scale;
}

/// Some columns of one row of `out`, and that row's LSE.
struct RowPart {
  float values[kColumnsPerThread] = {};
  double highest_score = -__builtin_huge_val();
  float total_weight = 0;  ///< Relative to the highest score's.
  float lse = -kInfinity;
};

/// Before 0.14, AOTriton multiplies the bias by log2(e) in the bias's own type. A large bias then
/// spoils LSE, and the lowest finite one overflows and hides a row that it should not.
ROCD_PER_THREAD bool bias_spoils(const FinishRows& args, long sequence, long head, long row,
                                 float lse) {
  const bool is_real = lse >= kLowestRealLse && lse < kInfinity;
  if (!is_real) return true;
  const float limit =
      args.type == ROCD_TYPE_F32 ? largest_usable_lse(args.type) : kLargest16BitBias;
  if (__builtin_fabsf(lse) <= limit) return false;
  // Large scores under an ordinary mask are common, and lose nothing.
  const long first = offset_of(args.bias, sequence, head, row);
  float highest = -kInfinity;
  for (long key = 0; key < args.seq_k; ++key) {
    highest = __builtin_fmaxf(highest, load_element(args.bias.data, args.type, first + key));
  }
  return __builtin_fabsf(highest) > limit;
}

ROCD_PER_THREAD RowPart recompute(const FinishRows& args, long sequence, long head, long row,
                                  long column) {
  const long kv_head = head / args.heads_per_kv_head;
  RowPart part;
  double& highest = part.highest_score;
  float& total = part.total_weight;
  for (long key = 0; key < args.seq_k; ++key) {
    const double score = score_of(args, sequence, head, row, key);
    if (score == -__builtin_huge_val()) continue;
    const double next = score > highest ? score : highest;
    const float kept = __builtin_expf(static_cast<float>(highest - next));
    const float weight = __builtin_expf(static_cast<float>(score - next));
    highest = next;
    total = total * kept + weight;
    const long value_row = offset_of(args.v, sequence, kv_head, key) + column;
    for (int i = 0; i < kColumnsPerThread; ++i) {
      part.values[i] =
          part.values[i] * kept + weight * load_element(args.v.data, args.type, value_row + i);
    }
  }
  if (total == 0) return part;
  for (float& value : part.values) value /= total;
  part.lse = static_cast<float>(highest + __builtin_logf(total));
  return part;
}

ROCD_PER_THREAD long raw_lse_offset(const FinishRows& args, const Sequence& sequence, long index,
                                    long head, long row) {
  if (args.lse_is_packed != 0) return head * args.packing.total_rows + sequence.start_q + row;
  const long slot = args.packing.sequences != 0 ? slot_of(args.packing, index) : index;
  return (slot * args.heads + head) * args.seq_q + row - sequence.first;
}

ROCD_PER_THREAD Sequence sequence_of(const FinishRows& args, long index) {
  if (args.packing.sequences != 0) return packed_sequence(args.packing, index);
  return {0, args.seq_q, 0, args.seq_k, 0, args.seq_q};
}

ROCD_PER_THREAD void store_columns(const StridedRows& rows, rocd_type type, long at,
                                   const float (&values)[kColumnsPerThread]) {
  for (int i = 0; i < kColumnsPerThread; ++i) store_element(rows.data, type, at + i, values[i]);
}

ROCD_PER_THREAD void finish_rows(const FinishRows& args, long thread, long head, long index) {
  const Sequence sequence = sequence_of(args, index);
  const long row = thread / args.threads_per_row;
  const long column = thread % args.threads_per_row * kColumnsPerThread;
  if (row >= sequence.rows) return;

  RowPart part;
  bool writes_out = !sequence.sees_keys(row);
  if (!writes_out && args.raw_lse) {
    part.lse = args.raw_lse[raw_lse_offset(args, sequence, index, head, row)] * args.to_natural_log;
    writes_out = args.bias.data && bias_spoils(args, index, head, row, part.lse);
    if (writes_out) part = recompute(args, index, head, row, column);
  }

  if (writes_out) {
    const long at = offset_of(args.out, index, head, sequence.start_q + row) + column;
    store_columns(args.out, args.type, at, part.values);
  }
  if (args.lse.data && column == 0) {
    store_element(args.lse.data, ROCD_TYPE_F32,
                  offset_of(args.lse, index, head, sequence.start_q + row), part.lse);
  }
}

}  // namespace rocd::impl::aotriton
