#include "kernels/operations/attention_draws.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/operations/suite.hpp"

namespace rocd::suite {
namespace {

/// Some sequences are empty, and one has the full length.
Shape draw_lengths(Random& random, int64_t sequences, int64_t most) {
  Shape lengths(sequences);
  for (int64_t& length : lengths) length = random.one_in(6) ? 0 : random.between(1, most);
  lengths[random.between(0, sequences - 1)] = most;
  return lengths;
}

AttentionSpec draw_shape(Random& random, bool friendly) {
  AttentionSpec spec{.type = random.among(kTypes)};
  spec.layout = friendly ? random.among({Layout::dense, Layout::bshd}) : Layout::wild;
  spec.dim = friendly ? random.among({16, 32, 64, 64, 80, 96, 128, 128, 256})
                      : random.size(random.one_in(6) ? 512 : 100);
  if (!friendly && random.one_in(2)) spec.dim_v = random.size(random.one_in(6) ? 512 : 100);
  spec.batch = random.between(1, 3);
  spec.heads_k = random.between(1, 3);
  int64_t group = random.among({1, 1, 2, 3, 4, 8});
  spec.seq_q = random.one_in(6) ? 1 : random.size(scaled(300, 80));
  spec.seq_k = random.one_in(4) ? spec.seq_q : random.size(scaled(600, 150));
  shrink_to_budget(random, {&spec.batch, &spec.heads_k, &group, &spec.seq_q, &spec.seq_k},
                   spec.dim + spec.dim_v.value_or(spec.dim) + 64);
  spec.heads_q = spec.heads_k * group;
  return spec;
}

void draw_options(Random& random, bool friendly, AttentionSpec& spec) {
  const int64_t rarity = friendly ? 6 : 3;
  spec.causal =
      random.among<rocd_causal>({ROCD_CAUSAL_NONE, ROCD_CAUSAL_NONE, kTopLeft, kBottomRight});
  if (random.one_in(rarity)) spec.window_left = random.size(spec.seq_k + 2) - 1;
  if (random.one_in(rarity)) spec.window_right = random.size(spec.seq_k + 2) - 1;
  if (random.one_in(3)) {
    const double factor = friendly ? random.among({0.5, 2.0}) : random.among({-1.0, 0.0, 0.3, 3.0});
    spec.scale = static_cast<float>(factor / std::sqrt(static_cast<double>(spec.dim)));
  }
  spec.lse = !random.one_in(4);
}

void draw_logit_options(Random& random, bool friendly, AttentionSpec& spec) {
  spec.mask = random.among({Mask::none, Mask::padding, Mask::documents, Mask::scattered});
  // A friendly call is often one that a vendor can serve.
  if (friendly && random.one_in(2)) return;
  if (random.one_in(4)) spec.bias = random.among({Bias::blocks, Bias::blocks, Bias::values});
  spec.alibi = random.one_in(3);
  spec.softcap = random.among({0.0F, 0.0F, 1.5F, 30.0F});
  spec.sinks = random.one_in(3);
  if (random.one_in(2)) spec.align = spec.causal == ROCD_CAUSAL_NONE ? kBottomRight : spec.causal;
}

}  // namespace

AttentionSpec draw_call(Random& random, bool friendly) {
  AttentionSpec spec = draw_shape(random, friendly);
  draw_options(random, friendly, spec);
  if (random.one_in(friendly ? 6 : 3)) spec.bias = random.among({Bias::values, Bias::hiding});
  if (random.one_in(5)) {
    spec.lengths_q = draw_lengths(random, spec.batch, spec.seq_q);
    spec.lengths_k = draw_lengths(random, spec.batch, spec.seq_k);
  }
  return spec;
}

AttentionSpec draw_plain_call(Random& random, bool friendly) {
  AttentionSpec spec{.type = random.among({Type::bf16, Type::bf16, Type::bf16, Type::f16})};
  spec.layout = friendly ? random.among({Layout::dense, Layout::bshd})
                         : random.among({Layout::bshd, Layout::padded, Layout::every_second_row});
  spec.dim = random.among({64, 128, 128, 128, 128, 192});
  spec.dim_v = std::min<int64_t>(spec.dim, 128);
  spec.causal = random.among<rocd_causal>({ROCD_CAUSAL_NONE, kTopLeft, kBottomRight});
  spec.lse = !random.one_in(4);
  spec.batch = random.between(1, 3);
  spec.heads_k = random.between(1, 2);
  int64_t group = random.among({1, 1, 2, 3, 4, 8});
  // Vendors' tiles have up to 256 rows, and a causal workgroup takes two.
  spec.seq_q = random.between(2, random.one_in(3) ? 600 : 40);
  spec.seq_k = random.one_in(4) ? spec.seq_q : random.between(2, random.one_in(3) ? 600 : 40);
  shrink_to_budget(random, {&spec.batch, &spec.heads_k, &group, &spec.seq_q, &spec.seq_k}, 48);
  spec.heads_q = spec.heads_k * group;
  if (random.one_in(3)) {
    spec.lengths_q = draw_lengths(random, spec.batch, spec.seq_q);
    spec.lengths_k = draw_lengths(random, spec.batch, spec.seq_k);
  }
  return spec;
}

AttentionSpec draw_serving_call(Random& random, bool friendly) {
  AttentionSpec spec = draw_shape(random, friendly);
  draw_options(random, friendly, spec);
  if (random.one_in(2)) spec.seq_q = std::min(spec.seq_q, random.between(1, 4));
  spec.softcap = random.among({0.0F, 0.0F, 1.5F, 30.0F});
  spec.sinks = random.one_in(3);
  spec.cached = !random.one_in(5);
  if (spec.cached) {
    spec.lengths_k =
        draw_lengths(random, spec.batch, random.between((spec.seq_k + 1) / 2, spec.seq_k));
    if (!random.one_in(3))
      spec.page_size = friendly ? random.among({16, 32, 256}) : random.size(40);
    if (spec.page_size > 0 && random.one_in(2)) {
      spec.lengths_q = draw_lengths(random, spec.batch, spec.seq_q);
    }
  }
  if (spec.page_size == 0 && random.one_in(4)) spec.bias = Bias::hiding;
  return spec;
}

AttentionSpec draw_masked_call(Random& random, bool friendly) {
  AttentionSpec spec = draw_call(random, friendly);
  draw_logit_options(random, friendly, spec);
  if (!friendly && random.one_in(5)) spec.dropout = 0.25F;
  return spec;
}

AttentionSpec draw_converting_call(Random& random, bool friendly) {
  AttentionSpec spec = draw_serving_call(random, friendly);
  draw_logit_options(random, friendly, spec);
  spec.kv_type = random.among({Type::e4m3, Type::e4m3, Type::f16, Type::bf16, spec.type});
  if (random.one_in(2)) spec.k_scale = random.among({0.03F, 2.0F, -0.5F});
  if (random.one_in(2)) spec.v_scale = random.among({0.02F, 3.0F, -1.0F});
  if (random.one_in(5)) {
    spec.dim = random.among({576, 576, 512, 264});
    spec.dim_v = std::min<int64_t>(spec.dim, random.among({512, 512, 128}));
    spec.heads_q = spec.heads_q / spec.heads_k;
    spec.heads_k = 1;
    spec.latent = !random.one_in(4);
    if (spec.latent) spec.v_scale = spec.k_scale;
  }
  return spec;
}

AttentionSpec draw_dropout_call(Random& random, bool friendly) {
  AttentionSpec spec = draw_call(random, friendly);
  spec.dropout = random.among({0.1F, 0.25F, 0.5F, 0.9F});
  return spec;
}

std::vector<AttentionSpec> plain_calls() {
  std::vector<AttentionSpec> calls;
  for (const rocd_causal causal :
       std::to_array<rocd_causal>({ROCD_CAUSAL_NONE, kTopLeft, kBottomRight})) {
    const AttentionSpec plain = {.type = Type::bf16, .dim = 128, .causal = causal};
    for (const auto& [type, dim] : {std::pair{Type::bf16, 128},
                                    {Type::bf16, 192},
                                    {Type::bf16, 64},
                                    {Type::f16, 128},
                                    {Type::f16, 64}}) {
      AttentionSpec spec = plain;
      spec.type = type;
      spec.dim = dim;
      spec.dim_v = std::min(dim, 128);
      spec.batch = spec.heads_q = 2;
      spec.seq_q = 5;
      spec.seq_k = 9;
      calls.push_back(spec);
      spec.batch = 4;
      spec.lengths_q = {5, 0, 3, 7};
      spec.lengths_k = {9, 4, 0, 2};
      calls.push_back(spec);
    }
    // Several tiles of queries, and then of keys; the last is partly filled.
    for (const auto& [queries, keys] : {std::pair{520, 3}, {3, 520}}) {
      AttentionSpec& spec = calls.emplace_back(plain);
      spec.seq_q = queries;
      spec.seq_k = keys;
    }
    calls.emplace_back(plain).heads_q = 8;
    calls.emplace_back(plain).q_factor = 60;
    calls.emplace_back(plain).q_factor = 1e10;
    calls.emplace_back(plain).scale = -0.1F;
  }
  return calls;
}

}  // namespace rocd::suite
