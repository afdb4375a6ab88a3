#include <algorithm>
#include <cmath>

#include "operations/attention_trial.hpp"
#include "operations/suite.hpp"

namespace rocd::suite {
namespace {

constexpr rocd_causal kTopLeft = ROCD_CAUSAL_TOP_LEFT;
constexpr rocd_causal kBottomRight = ROCD_CAUSAL_BOTTOM_RIGHT;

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

TEST(attention_forward, RandomCalls) { verify_draws(draw_call); }

TEST(attention_forward, RandomServingCalls) { verify_draws(draw_serving_call); }

TEST(attention_forward, SeveralTilesOfQueriesAndKeys) {
  const int64_t length = scaled(333, 70);
  for (const Type type : kTypes) {
    verify(AttentionSpec{.type = type, .seq_q = length, .seq_k = length, .causal = kTopLeft});
  }
}

TEST(attention_forward, HeadSizesFrom1To512) {
  for (const int64_t dim : {1, 7, 257, 512}) {
    verify(AttentionSpec{.type = Type::bf16, .seq_q = 5, .seq_k = 19, .dim = dim});
  }
  verify(AttentionSpec{.seq_q = 9, .seq_k = 17, .dim = 192, .dim_v = 128});
  verify(AttentionSpec{.type = Type::f32, .seq_q = 3, .seq_k = 9, .dim = 1, .dim_v = 512});
}

TEST(attention_forward, RowsHiddenByABiasAreExactlyZero) {
  for (const Type type : kTypes) {
    verify(
        AttentionSpec{.type = type, .heads_q = 2, .heads_k = 2, .dim = 32, .bias = Bias::hiding});
  }
  verify(AttentionSpec{.dim = 32, .causal = kTopLeft, .bias = Bias::hiding});
}

TEST(attention_forward, RowsHiddenByAMaskAreExactlyZero) {
  verify(AttentionSpec{.seq_q = 300, .seq_k = 20, .dim = 32, .causal = kBottomRight});
  verify(AttentionSpec{.seq_q = 150, .seq_k = 20, .dim = 32, .window_left = 3});
  verify(AttentionSpec{.batch = 3, .dim = 32, .lengths_q = {5, 9, 2}, .lengths_k = {7, 0, 3}});
}

TEST(attention_forward, WindowsOfZeroAndOfAnySize) {
  verify(AttentionSpec{.window_left = 0, .window_right = 0});
  verify(AttentionSpec{.seq_k = 40, .causal = kBottomRight, .window_left = INT64_MAX});
  verify(AttentionSpec{.window_left = int64_t{1} << 32, .window_right = INT64_MAX});
}

TEST(attention_forward, OnlyVIsTransposed) {
  verify(AttentionSpec{.heads_q = 2, .heads_k = 2, .seq_k = 24, .layout_v = Layout::transposed});
}

TEST(attention_forward, LseIsANaturalLogarithm) {
  const AttentionSpec spec{.seq_q = 4, .seq_k = 8, .q_factor = 0};
  const auto trial = make_trial(spec, 1);
  trial->require_results();
  EXPECT_DOUBLE_EQ(trial->operands.back().expected.values.at(0), std::log(8.0));
  verify(spec);
}

TEST(attention_forward, LargeLogitsDoNotOverflow) {
  for (const Type type : kTypes) {
    verify(AttentionSpec{.type = type, .seq_q = 24, .seq_k = 70, .dim = 32, .q_factor = 60});
  }
}

TEST(attention_forward, DecodingOver8192Keys) {
  verify(AttentionSpec{.heads_q = scaled(4, 1), .seq_q = 1, .seq_k = 8192, .dim = scaled(64, 16)});
}

TEST(attention_forward, ScratchIsLinearInTheLength) {
  for (const Target& target : targets()) {
    const auto scratch = [&](int64_t length) {
      const Tensor tensor(nullptr, f16, {1, 1, length, 64}, target.device());
      return target.workspace_bytes(
          Attention{.q = tensor, .k = tensor, .v = tensor, .out = tensor});
    };
    constexpr uint64_t kSlack = 1 << 20;
    EXPECT_LE(scratch(8192).value_or(0), 3 * scratch(4096).value_or(0) + kSlack) << target.name();
  }
}

TEST(attention_forward, LengthsAroundTileEdges) {
  for (const int64_t length : {1, 63, 65, 129}) {
    verify(AttentionSpec{.seq_q = 3, .seq_k = length, .dim = 16});
    verify(AttentionSpec{.type = Type::f32, .seq_q = length, .seq_k = 3, .dim = 16});
    verify(AttentionSpec{.type = Type::bf16, .seq_q = 2, .seq_k = 2, .dim = length});
  }
}

TEST(attention_forward, EmptyTensors) {
  verify(AttentionSpec{.batch = 0});
  verify(AttentionSpec{.seq_q = 0});
  verify(AttentionSpec{.seq_k = 0});
}

TEST(attention_forward, NothingPastACachedLengthIsUsed) {
  verify(AttentionSpec{.batch = 3,
                       .seq_q = 2,
                       .seq_k = 80,
                       .causal = kBottomRight,
                       .lengths_k = {65, 0, 1},
                       .cached = true});
}

TEST(attention_forward, PagedPrefillAndDecodeInOneBatch) {
  verify(AttentionSpec{.type = Type::bf16,
                       .batch = 3,
                       .heads_q = 4,
                       .heads_k = 2,
                       .dim = 32,
                       .causal = kBottomRight,
                       .lengths_q = {1, 18, 1},
                       .lengths_k = {49, 18, 32},
                       .cached = true,
                       .page_size = 16});
}

TEST(attention_forward, SoftcapComesBeforeTheBias) {
  verify(AttentionSpec{.type = Type::f32, .bias = Bias::hiding, .softcap = 2, .q_factor = 5});
}

TEST(attention_forward, ASinkIsAllThatAHiddenRowSees) {
  verify(AttentionSpec{.heads_q = 2, .seq_k = 5, .causal = kBottomRight, .sinks = true});
}

}  // namespace
}  // namespace rocd::suite
