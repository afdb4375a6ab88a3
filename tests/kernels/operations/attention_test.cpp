#include <algorithm>
#include <cmath>

#include "kernels/operations/attention_draws.hpp"
#include "kernels/operations/dropout_mask.hpp"
#include "kernels/operations/suite.hpp"

namespace rocd::suite {
namespace {

TEST(attention_forward, RandomCalls) { verify_draws(draw_call); }

TEST(attention_forward, RandomServingCalls) { verify_draws(draw_serving_call); }

TEST(attention_forward, RandomCallsWithDropout) { verify_draws(draw_dropout_call); }

TEST(attention_forward, RandomMaskedCalls) { verify_draws(draw_masked_call); }

TEST(attention_forward, RandomCallsThatConvertTheCache) { verify_draws(draw_converting_call); }

TEST(attention_forward, HiddenTilesAndKeysAreLeftOut) {
  const int64_t length = scaled(450, 200);
  for (const Type type : kTypes) {
    verify(AttentionSpec{
        .type = type, .seq_q = length, .seq_k = length, .dim = 16, .mask = Mask::documents});
  }
  verify(AttentionSpec{.seq_q = length, .seq_k = length, .dim = 16, .bias = Bias::blocks});
  // Keys that are split, with columns that are read in place and others that are not.
  verify(AttentionSpec{
      .batch = 3, .heads_q = 2, .seq_q = 1, .seq_k = 2500, .dim = 20, .mask = Mask::padding});
}

TEST(attention_forward, WhatAMaskShowsToOtherSequencesStaysHidden) {
  verify(AttentionSpec{.batch = 5,
                       .dim = 16,
                       .lengths_q = {2, 70, 0, 1, 3},
                       .lengths_k = {40, 35, 3, 20, 9},
                       .mask = Mask::scattered});
}

TEST(attention_forward, EachTypeOfCacheUnderEachTypeOfQueries) {
  for (const Type type : kTypes) {
    for (const Type stored : {Type::e4m3, Type::f16, Type::bf16}) {
      for (const int64_t rows : {1, 50}) {
        verify(AttentionSpec{.type = type,
                             .heads_q = 2,
                             .seq_q = rows,
                             .seq_k = 40,
                             .dim = 40,
                             .kv_type = stored,
                             .k_scale = 0.25F,
                             .v_scale = 0.03F});
      }
    }
  }
}

// With one key, out is its value.
TEST(attention_forward, EveryFp8CodeHasItsValue) {
  for (const Type type : kTypes) {
    for (const Layout layout : {Layout::dense, Layout::wild}) {
      const auto trial = make_trial(AttentionSpec{.type = type,
                                                  .heads_q = 2,
                                                  .heads_k = 2,
                                                  .seq_q = 1,
                                                  .seq_k = 1,
                                                  .dim = 128,
                                                  .lse = false,
                                                  .q_factor = 0,
                                                  .layout_v = layout,
                                                  .kv_type = Type::e4m3},
                                    3);
      Operand &v = trial->operands[2], &out = trial->operands[3];
      v.fill([](int64_t code) { return load(Type::e4m3, &code); });
      trial->expect_exactly(out, v.values());
      verify_trial(*trial, std::source_location::current());
    }
  }
}

TEST(attention_forward, LatentHeads) {
  for (const Type type : kTypes) {
    verify(AttentionSpec{.type = type,
                         .heads_q = 16,
                         .seq_q = 1,
                         .seq_k = 70,
                         .dim = 576,
                         .dim_v = 512,
                         .latent = true});
  }
  verify(AttentionSpec{.type = Type::bf16,
                       .batch = 2,
                       .heads_q = 10,
                       .seq_q = 2,
                       .dim = 576,
                       .dim_v = 512,
                       .causal = kBottomRight,
                       .lengths_k = {290, 3},
                       .cached = true,
                       .page_size = 16,
                       .kv_type = Type::e4m3,
                       .latent = true});
  verify(AttentionSpec{
      .heads_q = 3, .seq_q = 1, .seq_k = 99, .dim = 576, .dim_v = 512, .mask = Mask::padding});
}

TEST(attention_forward, WindowsAndAlibiFromTheBottomRight) {
  verify(AttentionSpec{
      .seq_q = 7, .seq_k = 90, .window_left = 5, .window_right = 2, .align = kBottomRight});
  verify(
      AttentionSpec{.heads_q = 2, .seq_q = 40, .seq_k = 9, .alibi = true, .align = kBottomRight});
  // One query's causal mask hides nothing, but still places its diagonal.
  verify(
      AttentionSpec{.heads_q = 2, .seq_q = 1, .seq_k = 50, .causal = kBottomRight, .alibi = true});
}

TEST(attention_forward, SeveralTilesOfQueriesAndKeys) {
  const int64_t length = scaled(333, 70);
  for (const Type type : kTypes) {
    verify(AttentionSpec{.type = type, .seq_q = length, .seq_k = length, .causal = kTopLeft});
  }
}

TEST(attention_forward, HeadSizesFrom1To576) {
  for (const int64_t dim : {1, 7, 257, 512, 576}) {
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

// Most rows are then one key's value, exactly. It takes many to show what plain arithmetic errs by.
TEST(attention_forward, LargeLogitsDoNotOverflow) {
  for (const Type type : kTypes) {
    verify(AttentionSpec{
        .type = type, .seq_q = scaled(1000, 250), .seq_k = 70, .dim = 32, .q_factor = 60});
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

TEST(attention_forward, DropoutWhileServing) {
  verify(AttentionSpec{.batch = 2,
                       .heads_q = 4,
                       .heads_k = 2,
                       .seq_q = 1,
                       .dim = 32,
                       .lengths_k = {scaled(1500, 130), 7},
                       .cached = true,
                       .page_size = 16,
                       .softcap = 2,
                       .sinks = true,
                       .dropout = 0.3F});
}

/// Five standard deviations of the mean of `count` coin tosses.
double margin(double probability, int64_t count) {
  return 5 * std::sqrt(probability * (1 - probability) / static_cast<double>(count));
}

/// The share of places at which `first` agrees with `second` shifted by `shift`.
double agreement(const DropoutMask& first, const DropoutMask& second, int64_t shift) {
  const int64_t count = std::ssize(first.kept);
  int64_t same = 0;
  for (int64_t i = 0; i < count; ++i) same += first.kept[i] == second.kept[(i + shift) % count];
  return static_cast<double>(same) / static_cast<double>(count);
}

TEST(attention_forward, DropoutKeepsTheRightShare) {
  const AttentionSpec spec{.heads_q = 2, .seq_q = scaled(256, 64), .seq_k = scaled(256, 64)};
  for (const Target& target : targets()) {
    for (const float probability : {0.02F, 0.3F, 0.9F}) {
      const auto mask = target.mask(spec, {sizeof(rocd_dropout), probability, 7});
      if (!mask) continue;
      const int64_t count = std::ssize(mask->kept);
      EXPECT_NEAR(std::ranges::count(mask->kept, 0) / static_cast<double>(count), probability,
                  margin(probability, count))
          << target.name();
    }
  }
}

TEST(attention_forward, DropoutIsIndependentAcrossPlacesAndSeeds) {
  const int64_t length = scaled(128, 32);
  const AttentionSpec spec{.batch = 2, .heads_q = 2, .seq_q = length, .seq_k = length};
  for (const Target& target : targets()) {
    const auto mask_of = [&](uint64_t seed, uint64_t offset) {
      return target.mask(spec, {sizeof(rocd_dropout), 0.5F, seed, offset});
    };
    const auto mask = mask_of(1, 0);
    if (!mask) continue;
    SCOPED_TRACE(target.name());
    const double allowed = margin(0.5, std::ssize(mask->kept) / 2);
    EXPECT_EQ(agreement(*mask, *mask_of(1, 0), 0), 1);
    for (const int64_t shift :
         {int64_t{1}, length, length + 1, length * length, 2 * length * length}) {
      EXPECT_NEAR(agreement(*mask, *mask, shift), 0.5, allowed) << "shift " << shift;
    }
    for (const auto& other : {mask_of(2, 0), mask_of(1 + (uint64_t{1} << 32), 0), mask_of(1, 1)}) {
      EXPECT_NEAR(agreement(*mask, *other, 0), 0.5, allowed);
    }
  }
}

TEST(attention_forward, PagesThatHaveLeftTheWindowAreNotFollowed) {
  for (const int64_t rows : {1, 17}) {
    verify(AttentionSpec{.batch = 2,
                         .heads_q = 2,
                         .seq_q = rows,
                         .causal = kBottomRight,
                         .window_left = 40,
                         .lengths_k = {203, 64 + 40 + rows},
                         .cached = true,
                         .page_size = 16});
  }
}

// A row keeps its softmax's base while logits stay near it. With one column they spread widely.
TEST(attention_forward, LogitsThatGrowFromTileToTile) {
  for (const Type type : kTypes) {
    for (const double factor : {1, 4, 30, 300}) {
      verify(AttentionSpec{
          .type = type, .seq_q = 3, .seq_k = 250, .dim = 1, .dim_v = 8, .q_factor = factor});
    }
  }
}

TEST(attention_forward, RandomPlainCalls) { verify_draws(draw_plain_call); }

TEST(attention_forward, PlainCallsOfEveryForm) {
  for (const AttentionSpec& spec : plain_calls()) verify(spec);
}

}  // namespace
}  // namespace rocd::suite
