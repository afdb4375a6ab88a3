#include "ops/attention/known_answers.hpp"

#include <algorithm>
#include <cmath>

#include "common/arithmetic.hpp"
#include "common/tiles.hpp"
#include "ops/attention/worked_attention.hpp"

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

Placed place_cache(Builder& builder, const AttentionShape& shape, Values values, const Dims& dims) {
  if (shape.kv_type == ROCD_TYPE_E4M3FN) {
    for (double& value : values) {
      uint32_t code = std::signbit(value) ? 0x80 : 0;
      while (e4m3_value(code) != value) ++code;
      value = code;
    }
  }
  return builder.input(values, shape.kv_type ? kDataTypes[*shape.kv_type].dtype : builder.dtype,
                       dims);
}

Keys place_plainly(Builder& builder, const AttentionShape& shape, const WorkedAttention& worked) {
  const int64_t count = std::ssize(shape.sequences);
  return {place_cache(builder, shape, worked.k, {1, shape.heads_k, worked.total.keys, shape.dim}),
          place_cache(builder, shape, worked.v, {1, shape.heads_k, worked.total.keys, shape.dim_v}),
          count > 1 ? builder.input(bounds(shape, &Sequence::keys), i32, {count + 1}) : Placed{}};
}

/// Pages lie in the reverse of their order of use.
Keys place_in_pages(Builder& builder, const AttentionShape& shape, const WorkedAttention& worked) {
  const int64_t count = std::ssize(shape.sequences);
  const int64_t size = shape.page_size;
  const int64_t each = ceil_div(std::ranges::max(shape.sequences, {}, &Sequence::keys).keys, size);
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
    return place_cache(builder, shape, all, {pages, shape.heads_k, size, columns});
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

/// For either direction. Every query must see a key.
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
  Placed bias, mask, slopes, lse, sinks, starts;
  if (shape.hidden_keys != 0) {
    mask =
        builder.input(worked.mask, boolean, {shape.masks_keys_alone ? 1 : rows, worked.total.keys});
  }
  if (shape.alibi) slopes = builder.input(worked.slopes, f32, {heads});
  if (shape.bias) bias = builder.input(worked.bias, dtype, {1, heads, rows, worked.total.keys});
  if (shape.lse || backward) lse = result("lse", worked.lse, f32, {1, heads, rows});
  if (shape.sinks) sinks = builder.input(worked.sinks, f32, {heads});
  if (count > 1) starts = builder.input(bounds(shape, &Sequence::queries), i32, {count + 1});
  const auto dropout =
      std::make_shared<rocd_dropout>(rocd_dropout{sizeof(rocd_dropout), shape.dropout});
  const auto forward = [=](Block at) {
    const Tensor latent =
        at({keys.k.offset, keys.k.dtype, keys.v.shape}).with_strides(at(keys.k).strides());
    return Attention{
        .q = at(q),
        .k = at(keys.k),
        .v = shape.is_latent ? latent : at(keys.v),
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
        .dropout = shape.dropout != 0 ? dropout.get() : nullptr,
        .mask = at(mask),
        .alibi_slopes = at(slopes),
        .v_scale = shape.kv_type ? std::optional(AttentionShape::kValueScale) : std::nullopt};
  };
  if (!backward) return builder.finish(op, forward);

  const Placed dout = builder.input(worked.dout, dtype, out.shape);
  const Placed dq = builder.output("dq", worked.dq, dtype, q.shape, builder.tolerance);
  const Placed dk = builder.output("dk", worked.dk, dtype, keys.k.shape, builder.tolerance);
  const Placed dv = builder.output("dv", worked.dv, dtype, keys.v.shape, builder.tolerance);
  // Its terms cancel, and each has the rounding of `out`.
  const Placed dsinks =
      shape.sinks ? builder.output("dsinks", worked.dsinks, f32, {heads}, 4 * builder.tolerance)
                  : Placed{};
  return builder.finish(op, [=](Block at) {
    return AttentionBackward{forward(at), at(dout), at(dq), at(dk), at(dv), at(dsinks)};
  });
}

/// More than any wave has.
constexpr int64_t kWaveRows = 35;
constexpr float kDropout = 0.25F;

std::vector<AttentionShape> forward_shapes(TileSize tile, bool split) {
  const int64_t keys = tile.columns, head = tile.depth;
  const int64_t head_v = std::min<int64_t>(head, 512);
  // Without an option that needs it, a general kernel declines.
  const bool general = tile.is_general;
  if (split) {
    constexpr int64_t kKeysToSplit = 2 * 128 + 9;
    return {{.sequences = {{kWaveRows / 2, kKeysToSplit}},
             .heads_k = 1,
             .dim = head,
             .dim_v = head_v,
             .lse = true,
             .sinks = true,
             .alibi = general}};
  }
  std::vector<AttentionShape> shapes = {
      {.sequences = {{tile.rows / 2 + 3, (general ? 7 : 4) * keys / 2 + 7}},
       .heads_k = 1,
       .dim = head,
       .dim_v = head_v,
       .hidden_keys = general ? keys : 0,
       .is_latent = head_v < head},
      {.sequences = {{kWaveRows, keys + 9}, {1, 5}},
       .heads_q = 1,
       .heads_k = 1,
       .dim = head - 8,
       .dim_v = head_v - 8,
       .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
       .window_left = keys,
       .bias = general,
       .lse = true,
       .alibi = general},
      {.sequences = {{kWaveRows / 2, keys + 9}, {1, 5}},
       .heads_k = 1,
       .dim = head,
       .dim_v = head_v,
       .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
       .sinks = true,
       .page_size = 12,
       .softcap = 2,
       .kv_type = general ? std::optional<rocd_type>(ROCD_TYPE_E4M3FN) : std::nullopt},
      // Rows that end inside a load.
      {.sequences = {{kWaveRows, keys + 9}},
       .heads_q = 1,
       .heads_k = 1,
       .dim = 13,
       .dim_v = head_v - 3,
       .causal = ROCD_CAUSAL_TOP_LEFT,
       .alibi = general},
      {.sequences = {{kWaveRows, keys + 9}},
       .heads_q = 1,
       .heads_k = 1,
       .dim = head,
       .dropout = kDropout,
       .alibi = general}};
  if (head_v == head) {
    shapes.push_back({.sequences = {{kWaveRows / 2, keys + 9}},
                      .heads_q = 1,
                      .heads_k = 1,
                      .dim = head + 8,
                      .alibi = general});
  }
  for (const rocd_type type : {ROCD_TYPE_F16, ROCD_TYPE_BF16}) {
    if (general)
      shapes.push_back(
          {.sequences = {{2, 9}}, .heads_k = 1, .dim = head, .dim_v = head_v, .kv_type = type});
  }
  return shapes;
}

std::vector<AttentionShape> backward_shapes(TileSize tile, bool split) {
  const int64_t swept = tile.columns, head = tile.depth;
  const bool general = tile.is_general;
  if (split) {
    constexpr int64_t kQueriesToSplit = 2 * 256;
    return {{.sequences = {{kQueriesToSplit / 4, 19}},
             .heads_q = 4,
             .heads_k = 1,
             .dim = 16,
             .dim_v = head,
             .alibi = general}};
  }
  return {
      {.sequences = {{swept + 7, std::max(tile.rows, general ? 3 * swept : 0) + 3}},
       .heads_q = 1,
       .heads_k = 1,
       .dim = head,
       .hidden_keys = general ? swept : 0},
      {.sequences = {{kWaveRows, swept + 9}, {2, 5}},
       .heads_k = 1,
       .dim = head - 3,
       .dim_v = 24,
       .causal = ROCD_CAUSAL_BOTTOM_RIGHT,
       .window_left = swept,
       .bias = general,
       .dropout = kDropout,
       .alibi = general},
      {.sequences = {{kWaveRows, kWaveRows}},
       .heads_q = 1,
       .heads_k = 1,
       .dim = head,
       .causal = ROCD_CAUSAL_TOP_LEFT,
       .softcap = general ? 2.0F : 0.0F},
      {.sequences = {{3, 2}},
       .heads_q = 4,
       .heads_k = 1,
       .dim = 16,
       .sinks = true,
       .alibi = general},
      // Rows whose lse is too large to use. With this head size their scores are exact.
      {.sequences = {{5, 19}}, .heads_k = 1, .dim = 16, .has_large_rows = true, .alibi = general},
      {.sequences = {{9, 19}}, .heads_q = 1, .heads_k = 1, .dim = head + 8, .alibi = general}};
}

}  // namespace

std::optional<KnownCall> attention_call(rocd_op op, rocd_type type, std::size_t index) {
  // A provider's mask is its own. So rare a drop runs its dropout kernel, and changes no answer.
  constexpr float kRareDrop = 1e-7F;
  const AttentionShape shapes[] = {
      {},
      {.causal = ROCD_CAUSAL_TOP_LEFT, .lse = true},
      {.heads_k = 1, .window_left = 5, .window_right = 2},
      {.bias = true},
      {.dim = 128},
      {.dropout = kRareDrop},
      // A library may run its largest kernel on heads that are larger still.
      {.sequences = {{4, 4}}, .dim = 256},
      {.sequences = {{4, 4}}, .dim = 512},
      {.sequences = {{4, 4}}, .dim = 576, .dim_v = 512},
      {.hidden_keys = 12},
      {.sequences = {{48, 24}},
       .heads_q = 1,
       .heads_k = 1,
       .hidden_keys = 6,
       .masks_keys_alone = true},
      {.causal = ROCD_CAUSAL_BOTTOM_RIGHT, .alibi = true},
      {.softcap = 2},
      {.sequences = {{3, 2}}, .heads_q = 4, .sinks = true},
      {.kv_type = ROCD_TYPE_E4M3FN}};
  if (index >= std::size(shapes)) return std::nullopt;
  if (shapes[index].kv_type && op == ROCD_OP_ATTENTION_BACKWARD) return std::nullopt;
  return attention(op, type, shapes[index]);
}

KnownCall attention_of_shape(rocd_op op, rocd_type type, const AttentionShape& shape) {
  return attention(op, type, shape);
}

std::vector<KnownCall> attention_kernel_calls(rocd_op op, rocd_type type, TileSize tile,
                                              bool split) {
  return each_of((op == ROCD_OP_ATTENTION_BACKWARD ? backward_shapes : forward_shapes)(tile, split),
                 [&](const auto& shape) { return attention(op, type, shape); });
}

}  // namespace rocd::impl::known
