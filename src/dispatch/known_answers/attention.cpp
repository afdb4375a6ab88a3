#include "dispatch/known_answers/attention.hpp"

#include <algorithm>
#include <cmath>

namespace rocd::impl::known {
namespace {

/// Where each sequence starts, and where the last one ends.
Values bounds(const AttentionShape& shape, int64_t Sequence::* length) {
  Values all = {0};
  for (const Sequence& each : shape.sequences) {
    all.push_back(all.back() + static_cast<double>(each.*length));
  }
  return all;
}

/// The keys and values of a call, and what says which are whose.
struct Keys {
  Placed k, v, cu_seqlens, seqlens, block_table;
};

Keys place_plainly(Builder& builder, const AttentionShape& shape, const WorkedAttention& worked) {
  const int64_t count = std::ssize(shape.sequences);
  return {
      builder.input(worked.k, builder.dtype, {1, shape.heads_k, worked.total.keys, shape.dim}),
      builder.input(worked.v, builder.dtype, {1, shape.heads_k, worked.total.keys, shape.dim_v}),
      count > 1 ? builder.input(bounds(shape, &Sequence::keys), i32, {count + 1}) : Placed{}};
}

/// Pages lie in the reverse of their order of use.
Keys place_in_pages(Builder& builder, const AttentionShape& shape, const WorkedAttention& worked) {
  const int64_t count = std::ssize(shape.sequences);
  const int64_t size = shape.page_size;
  const int64_t each =
      (std::ranges::max(shape.sequences, {}, &Sequence::keys).keys + size - 1) / size;
  const int64_t pages = count * each;
  const auto paged = [&](const Values& rows, int64_t columns) {
    Values all(pages * shape.heads_k * size * columns);
    auto from = rows.begin();
    for (int64_t head = 0; head < shape.heads_k; ++head) {
      for (int64_t sequence = 0; sequence < count; ++sequence) {
        for (int64_t key = 0; key < shape.sequences[sequence].keys; ++key, from += columns) {
          const int64_t page = pages - 1 - (sequence * each + key / size);
          std::copy_n(from, columns,
                      &all[((page * shape.heads_k + head) * size + key % size) * columns]);
        }
      }
    }
    return builder.input(all, builder.dtype, {pages, shape.heads_k, size, columns});
  };
  Values table, lengths;
  for (int64_t page = pages - 1; page >= 0; --page) table.push_back(static_cast<double>(page));
  for (const Sequence& sequence : shape.sequences)
    lengths.push_back(static_cast<double>(sequence.keys));
  return {.k = paged(worked.k, shape.dim),
          .v = paged(worked.v, shape.dim_v),
          .seqlens = builder.input(lengths, i32, {count}),
          .block_table = builder.input(table, i32, {count, each})};
}

}  // namespace

KnownCall attention(rocd_op op, rocd_type type, const AttentionShape& shape) {
  const bool backward = op == ROCD_OP_ATTENTION_BACKWARD;
  Builder builder(type);
  const WorkedAttention worked(builder, shape, backward);
  const rocd_dtype dtype = builder.dtype;
  const int64_t count = std::ssize(shape.sequences);
  const int64_t heads = shape.heads_q, rows = worked.total.queries;
  const auto result = [&](const char* name, const Values& values, rocd_dtype of, const Dims& dims) {
    return backward ? builder.input(values, of, dims)
                    : builder.output(name, values, of, dims, builder.tolerance);
  };
  const Placed q = builder.input(worked.q, dtype, {1, heads, rows, shape.dim});
  const Keys keys = (shape.page_size != 0 ? place_in_pages : place_plainly)(builder, shape, worked);
  const Placed out = result("out", worked.out, dtype, {1, heads, rows, shape.dim_v});
  Placed bias, lse, sinks, starts;
  if (shape.bias) bias = builder.input(worked.bias, dtype, {1, heads, rows, worked.total.keys});
  if (shape.lse || backward) lse = result("lse", worked.lse, f32, {1, heads, rows});
  if (shape.sinks) sinks = builder.input(worked.sinks, f32, {heads});
  if (count > 1) starts = builder.input(bounds(shape, &Sequence::queries), i32, {count + 1});
  const auto dropout =
      std::make_shared<rocd_dropout>(rocd_dropout{sizeof(rocd_dropout), shape.dropout});
  const auto forward = [=](Block at) {
    return Attention{.q = at(q),
                     .k = at(keys.k),
                     .v = at(keys.v),
                     .out = at(out),
                     .lse = at(lse),
                     .bias = at(bias),
                     .causal = shape.causal,
                     .window_left = shape.window_left,
                     .window_right = shape.window_right,
                     .cu_seqlens_q = at(starts),
                     .cu_seqlens_k = at(keys.cu_seqlens),
                     .seqlens_k = at(keys.seqlens),
                     .block_table = at(keys.block_table),
                     .sinks = at(sinks),
                     .softcap = shape.softcap,
                     .dropout = shape.dropout != 0 ? dropout.get() : nullptr};
  };
  if (!backward) return builder.finish(op, forward);

  const Placed dout = builder.input(worked.dout, dtype, out.shape);
  const Placed dq = builder.output("dq", worked.dq, dtype, q.shape, builder.tolerance);
  const Placed dk = builder.output("dk", worked.dk, dtype, keys.k.shape, builder.tolerance);
  const Placed dv = builder.output("dv", worked.dv, dtype, keys.v.shape, builder.tolerance);
  return builder.finish(op, [=](Block at) {
    return AttentionBackward{forward(at), at(dout), at(dq), at(dk), at(dv)};
  });
}

}  // namespace rocd::impl::known
