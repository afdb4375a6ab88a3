#include "kernels/operations/attention_draws.hpp"
#include "kernels/operations/suite.hpp"

namespace rocd::suite {
namespace {

template <AttentionSpec (*kDraw)(Random&, bool)>
AttentionSpec draw_backward(Random& random, bool friendly) {
  AttentionSpec spec = kDraw(random, friendly);
  spec.backward = true;
  // Backward and its reference cost several times what forward does.
  int64_t& length = random.one_in(2) ? spec.seq_q : spec.seq_k;
  length -= length / 2;
  return spec;
}

void verify_backward(AttentionSpec spec,
                     const std::source_location& where = std::source_location::current()) {
  spec.backward = true;
  verify(spec, std::nullopt, where);
}

TEST(attention_backward, RandomCalls) { verify_draws(draw_backward<draw_call>); }

TEST(attention_backward, RandomCallsWithDropout) { verify_draws(draw_backward<draw_dropout_call>); }

TEST(attention_backward, RandomMaskedCalls) { verify_draws(draw_backward<draw_masked_call>); }

TEST(attention_backward, HiddenTilesAndKeysAreLeftOut) {
  const int64_t length = scaled(450, 200);
  for (const Type type : kTypes) {
    verify_backward(
        {.type = type, .seq_q = length, .seq_k = length, .dim = 16, .mask = Mask::documents});
  }
  verify_backward(
      {.heads_q = 2, .seq_q = length, .seq_k = length, .dim = 16, .bias = Bias::blocks});
  verify_backward(
      {.batch = 2, .heads_q = 2, .seq_q = 9, .seq_k = length, .dim = 136, .mask = Mask::padding});
}

TEST(attention_backward, WhatAMaskShowsToOtherSequencesStaysHidden) {
  verify_backward({.batch = 5,
                   .dim = 16,
                   .lengths_q = {2, 70, 0, 1, 3},
                   .lengths_k = {40, 35, 3, 20, 9},
                   .mask = Mask::scattered});
}

TEST(attention_backward, SoftcapAndSinks) {
  for (const Type type : kTypes) {
    verify_backward({.type = type, .heads_q = 2, .causal = kTopLeft, .softcap = 2, .q_factor = 3});
    verify_backward({.type = type,
                     .batch = 2,
                     .heads_q = 4,
                     .heads_k = 2,
                     .seq_k = 5,
                     .causal = kBottomRight,
                     .sinks = true});
  }
  verify_backward({.batch = 3,
                   .heads_q = 2,
                   .dim = 16,
                   .lengths_q = {300, 0, 2},
                   .lengths_k = {3, 4, 0},
                   .sinks = true,
                   .dropout = 0.5F});
}

TEST(attention_backward, LargeRowsHaveEveryOption) {
  // A sink that only some rows' largest score passes. The seed is fixed: the bound comes from how
  // a few near ties happen to round, and for some seeds it is under an ulp of their logits.
  verify(AttentionSpec{.type = Type::f32,
                       .heads_q = 2,
                       .seq_q = 40,
                       .seq_k = 30,
                       .softcap = 1e4,
                       .sinks = true,
                       .q_factor = 1000,
                       .backward = true,
                       .mask = Mask::scattered,
                       .alibi = true,
                       .sink_offset = 1500},
         63);
  // A sink that is level with every score.
  verify_backward({.type = Type::f16,
                   .heads_q = 2,
                   .seq_k = 5,
                   .bias = Bias::swamping,
                   .sinks = true,
                   .q_factor = 0,
                   .sink_offset = -6e4});
}

TEST(attention_backward, SeveralTilesOfQueriesAndKeys) {
  const int64_t length = scaled(333, 70);
  for (const Type type : kTypes) {
    verify_backward({.type = type, .seq_q = length, .seq_k = length, .causal = kTopLeft});
  }
  verify_backward({.seq_q = length, .seq_k = length + 9, .dropout = 0.2F});
}

TEST(attention_backward, HeadSizesFrom1To576) {
  for (const int64_t dim : {1, 7, 257, 512, 576}) {
    verify_backward({.type = Type::bf16, .seq_q = 5, .seq_k = 19, .dim = dim});
  }
  verify_backward({.seq_q = 9, .seq_k = 17, .dim = 192, .dim_v = 128});
  verify_backward({.type = Type::f32, .seq_q = 3, .seq_k = 9, .dim = 1, .dim_v = 512});
}

TEST(attention_backward, GroupedHeadsAddUp) {
  verify_backward({.batch = 2, .heads_q = 6, .heads_k = 2, .seq_q = 11, .seq_k = 20});
  verify_backward({.heads_q = 4, .seq_q = 1, .seq_k = 70, .dropout = 0.5F});
}

TEST(attention_backward, WhatIsHiddenGetsExactlyZero) {
  verify_backward({.heads_q = 2, .heads_k = 2, .bias = Bias::hiding});
  verify_backward({.seq_q = 150, .seq_k = 20, .causal = kBottomRight});
  verify_backward({.seq_q = 20, .seq_k = 150, .causal = kTopLeft});
  verify_backward({.seq_q = 20, .seq_k = 150, .causal = kBottomRight, .window_left = 3});
  verify_backward({.batch = 4, .lengths_q = {5, 9, 0, 2}, .lengths_k = {7, 0, 4, 3}});
}

TEST(attention_backward, WindowsOfZeroAndOfAnySize) {
  verify_backward({.type = Type::f32, .window_left = 0, .window_right = 0});
  verify_backward({.window_left = 2, .window_right = INT64_MAX});
}

TEST(attention_backward, LargeLogitsDoNotOverflow) {
  for (const Type type : kTypes) {
    verify_backward({.type = type, .seq_q = scaled(500, 120), .seq_k = 40, .q_factor = 60});
  }
}

TEST(attention_backward, ScoresBeyondThePrecisionOfLse) {
  for (const Type type : kTypes) {
    const double huge = type == Type::f16 ? 1e4 : 1e9;
    // Few rows, for which forward has another kernel; and many.
    for (const int64_t rows : {3, 40}) {
      verify_backward({.type = type, .seq_q = rows, .seq_k = 50, .q_factor = huge});
    }
  }
  verify_backward({.type = Type::bf16,
                   .batch = 3,
                   .heads_q = 4,
                   .heads_k = 2,
                   .dim = 24,
                   .causal = kBottomRight,
                   .lengths_q = {9, 0, 25},
                   .lengths_k = {12, 3, 21},
                   .q_factor = 1e9});
  verify_backward(
      {.type = Type::f32, .seq_k = 30, .window_left = 3, .window_right = 1, .q_factor = 1e9});
}

// Such a bias swallows the logarithm of the number of keys in lse. It would swallow scores too.
TEST(attention_backward, RowsUnderAHugeBiasWeighWhatTheyDidInForward) {
  for (const Type type : kTypes) {
    verify_backward(
        {.type = type, .seq_q = 20, .seq_k = 37, .bias = Bias::swamping, .q_factor = 0});
  }
  verify_backward({.type = Type::bf16,
                   .batch = 3,
                   .heads_q = 4,
                   .heads_k = 2,
                   .dim = 20,
                   .causal = kBottomRight,
                   .window_left = 5,
                   .bias = Bias::swamping,
                   .lengths_q = {9, 0, 5},
                   .lengths_k = {12, 3, 21},
                   .q_factor = 0,
                   .dropout = 0.25F});
}

TEST(attention_backward, EmptyTensors) {
  verify_backward({.batch = 0});
  verify_backward({.seq_q = 0});
  verify_backward({.seq_k = 0});
  verify_backward({.batch = 0, .heads_q = 2, .sinks = true});
  verify_backward({.seq_q = 0, .sinks = true, .mask = Mask::padding});
  verify_backward({.seq_k = 0, .sinks = true, .mask = Mask::documents});
}

TEST(attention_backward, ScratchIsLinearInTheLength) {
  for (const Target& target : targets()) {
    const auto scratch = [&](int64_t length) {
      const Tensor x(nullptr, f16, {1, 1, length, 64}, target.device());
      const Tensor lse(nullptr, f32, {1, 1, length}, target.device());
      return target.workspace_bytes(AttentionBackward{{x, x, x, x, lse}, x, x, x, x});
    };
    constexpr uint64_t kSlack = 1 << 20;
    EXPECT_LE(scratch(32768).value_or(0), 3 * scratch(16384).value_or(0) + kSlack) << target.name();
  }
}

TEST(attention_backward, RandomPlainCalls) { verify_draws(draw_backward<draw_plain_call>); }

TEST(attention_backward, PlainCallsOfEveryForm) {
  for (const AttentionSpec& spec : plain_calls()) verify_backward(spec);
}

}  // namespace
}  // namespace rocd::suite
