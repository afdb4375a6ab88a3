// Backward, and dropout in both directions.
#include "fixtures.hpp"

namespace rocd::test {
namespace {

const std::vector<int32_t> kCuQ = {0, 5, 5, 75, 115, 118, 131};
const std::vector<int32_t> kCuK = {0, 9, 45, 45, 48, 93, 93};

class Training : public EachRelease {
 protected:
  bool differentiates(Shape shape) {
    shape.backward = true;
    return serves(shape);
  }
};

class Dropout : public Training {
 protected:
  /// A call that one direction takes and the other declines would leave its user stranded.
  bool trains_with_dropout(Shape shape) {
    shape.dropout = 0.3F;
    const bool forward = serves(shape);
    EXPECT_EQ(differentiates(shape), forward);
    return forward;
  }
};

INSTANTIATE_TEST_SUITE_P(Aotriton, Training, releases_from(9));
INSTANTIATE_TEST_SUITE_P(Aotriton, Dropout, releases_from(10));

TEST_P(Training, DifferentiatesDenseCalls) {
  EXPECT_TRUE(differentiates({}));
  EXPECT_TRUE(differentiates({.heads_q = 6, .seq_k = 23, .causal = kTopLeft, .bshd = true}));
  EXPECT_TRUE(differentiates({.seq_q = 1, .seq_k = 70, .causal = kBottomRight}));
  EXPECT_TRUE(differentiates({.seq_k = 70, .one_key_row = true}));
  EXPECT_TRUE(differentiates({.scale = 0.0F, .causal = kTopLeft}));
  EXPECT_EQ(differentiates({.scale = -0.2F, .causal = kTopLeft}), since(15));
}

TEST_P(Training, DifferentiatesPaddedAndUnequalHeads) {
  EXPECT_EQ(differentiates({.dim = 24, .causal = kTopLeft}), since(10));
  EXPECT_EQ(differentiates({.dim = 64, .dim_v = 32, .cu_q = kCuQ, .cu_k = kCuK}), since(12));
  EXPECT_EQ(differentiates({.dim = 32, .dim_v = 64, .cu_q = kCuQ, .cu_k = kCuK}), since(12));
}

TEST_P(Training, DifferentiatesMasksThatLeaveRowsAndKeysUnseen) {
  EXPECT_TRUE(differentiates({.batch = 1, .seq_q = 20, .seq_k = 70, .causal = kTopLeft}));
  EXPECT_EQ(differentiates({.batch = 1, .seq_q = 70, .seq_k = 20, .causal = kBottomRight}),
            since(10));
  EXPECT_EQ(differentiates({.seq_q = 70, .seq_k = 20, .window_left = 5, .window_right = 5}),
            since(10));
  EXPECT_EQ(differentiates({.seq_q = 20, .seq_k = 70, .causal = kBottomRight, .window_left = 3}),
            since(11, 2));
  EXPECT_EQ(differentiates({.window_left = 9, .window_right = 3}), since(11, 2));
}

TEST_P(Training, DifferentiatesPackedSequencesWithoutRowsOrKeys) {
  EXPECT_TRUE(differentiates({.heads_q = 4, .cu_q = kCuQ, .cu_k = kCuK, .spare_rows = 3}));
  EXPECT_TRUE(differentiates({.causal = kTopLeft, .cu_q = kCuQ, .cu_k = kCuK, .bshd = true}));
  EXPECT_EQ(differentiates({.causal = kBottomRight, .cu_q = kCuQ, .cu_k = kCuK}), since(10));
  EXPECT_EQ(differentiates({.window_left = 7, .window_right = 2, .cu_q = kCuQ, .cu_k = kCuK}),
            since(11, 2));
}

TEST_P(Training, DifferentiatesRowsThatABiasHidesOrSwamps) {
  for (const double bias : {kHidden, -65504.0, 65504.0}) {
    SCOPED_TRACE(bias);
    EXPECT_TRUE(differentiates({.heads_q = 4, .seq_k = 48, .masking_bias = bias}));
  }
  EXPECT_EQ(
      differentiates({.heads_q = 4, .seq_k = 48, .masking_bias = kHidden, .bias_by_head = true}),
      since(12));
  EXPECT_EQ(differentiates({.seq_k = 48, .scale = 0.0F, .masking_bias = kHidden}), since(15));
}

TEST_P(Training, DifferentiatesRowsThatABiasBeyondF16Covers) {
  for (const double bias : {-0x1p30, -0x1.fep127}) {
    SCOPED_TRACE(bias);
    EXPECT_TRUE(differentiates({.type = Type::bf16, .seq_k = 48, .masking_bias = bias}));
    EXPECT_EQ(differentiates({.type = Type::bf16, .seq_k = 48, .dim_v = 32, .masking_bias = bias}),
              since(12));
  }
}

TEST_P(Training, TakesGradientsInAnyLayout) {
  // dout is copied to a dense tensor, so its strides are not those of out.
  EXPECT_TRUE(
      differentiates({.heads_q = 4, .seq_k = 23, .bshd = true, .column_major_gradients = true}));
  EXPECT_TRUE(
      differentiates({.seq_k = 48, .masking_bias = -65504, .column_major_gradients = true}));
}

TEST_P(Training, TakesDropoutFromRelease10) {
  const Error error = error_of([&] { Trial(context, {.dropout = 0.3F}).run(); });
  EXPECT_EQ(error.status(), since(10) ? ROCD_OK : ROCD_UNSUPPORTED) << error.what();
}

TEST_P(Dropout, TakesGradientsInAnyLayout) {
  EXPECT_TRUE(trains_with_dropout(
      {.cu_q = kCuQ, .cu_k = kCuK, .spare_rows = 3, .column_major_gradients = true}));
}

TEST_P(Dropout, IsTakenInBothDirectionsOrNeither) {
  EXPECT_TRUE(trains_with_dropout({.seq_k = 37}));
  EXPECT_TRUE(trains_with_dropout({.heads_q = 4, .causal = kTopLeft, .bshd = true}));
  EXPECT_TRUE(trains_with_dropout({.causal = kBottomRight, .cu_q = kCuQ}));
  EXPECT_EQ(trains_with_dropout({.window_left = 9, .window_right = 3}), since(11, 2));
  EXPECT_EQ(trains_with_dropout({.one_key_row = true}), GetParam().minor != 10);
  EXPECT_EQ(trains_with_dropout({.scale = -0.2F}), since(15));
  EXPECT_FALSE(trains_with_dropout({.seq_k = 20, .causal = kBottomRight}));
  EXPECT_FALSE(trains_with_dropout({.seq_k = 48, .masking_bias = kHidden}));
  EXPECT_FALSE(trains_with_dropout({.causal = kBottomRight, .cu_q = kCuQ, .cu_k = kCuK}));
}

TEST_P(Dropout, DrawsAnUnrelatedMaskForTheNextOffset) {
  const auto mask_at = [&](uint64_t offset) {
    rocd_dropout dropout{sizeof dropout, 0.5F, 1, offset};
    return suite::observe_mask({.seq_q = 32, .seq_k = 64}, dropout, context, gpu(0), {}).kept;
  };
  const auto first = mask_at(0), second = mask_at(1);
  // One counter serves 4 keys.
  for (const int shift : {0, 4}) {
    int same = 0;
    for (int i = 0; i < 2000; ++i) same += first[i + shift] == second[i];
    EXPECT_NEAR(same, 1000, 110) << "shift " << shift;
  }
}

TEST_F(Aotriton, TakesF32GradientsInAnyLayout) {
  const Trial trial(context, {.type = Type::f32, .backward = true, .column_major_gradients = true});
  trial.run();
  EXPECT_TRUE(trial.is_right());
}

TEST_F(Aotriton, GivesAnyBackwardAUsableLseUnderALargeBias) {
  const Context builtin = make_context("0.13.0-hip7", "aotriton_hip7", "builtin-gpu");
  for (const Type type : {Type::bf16, Type::f16}) {
    for (const double bias : {-24.0, -100.0, -1000.0, 1000.0, -1e9}) {
      if (type == Type::f16 && bias == -1e9) continue;
      SCOPED_TRACE(testing::Message() << (type == Type::f16 ? "f16 " : "bf16 ") << bias);
      const Trial trial(context, {.type = type,
                                  .batch = 1,
                                  .seq_q = 4,
                                  .seq_k = 16,
                                  .masking_bias = bias,
                                  .backward = true,
                                  .padding_row = bias == -1e9});
      context.run(trial.call);
      trial.run();
      EXPECT_TRUE(trial.is_right());
      trial.spoil_outputs();
      builtin.run(trial.gradients);
      EXPECT_TRUE(trial.is_right()) << "with backward on builtin-gpu";
    }
  }
}

TEST_F(Aotriton, DeclinesBackwardWithoutQueryHeads) {
  const Tensor q = planned({2, 0, 32, 64}), k = planned({2, 2, 32, 64});
  const AttentionBackward call{{q, k, k, q, planned({2, 0, 32}, f32)}, q, q, k, k};
  EXPECT_THAT(context.explain(call), HasSubstr("no query heads"));
}

TEST_F(Aotriton, DeclinesMoreDrawsThanItCanNumber) {
  rocd_dropout dropout{sizeof dropout, 0.1F};
  Attention call = planned_call({4, 32, 8192, 64});
  EXPECT_THAT(verdict(call), HasSubstr("\"accepted\": true"));
  call.dropout = &dropout;
  EXPECT_THAT(verdict(call), HasSubstr("2147483648 random draws for dropout"));
}

TEST_F(Aotriton, NeedsAFewNumbersARowForBackward) {
  const auto bytes = [&](int64_t rows, int64_t keys) {
    const Trial trial(context, {.seq_q = rows, .seq_k = keys, .backward = true});
    return context.prepare(trial.gradients).workspace_bytes;
  };
  constexpr uint64_t kHeads = 4, kEachRow = 24;
  EXPECT_EQ(bytes(128, 8) - bytes(64, 8), kHeads * 64 * kEachRow);
  EXPECT_EQ(bytes(64, 128), bytes(64, 8));
}

TEST_F(Aotriton, CapturesBackwardAndDropoutOncePrepared) {
  const Stream stream(context, gpu(0));
  // Loads the library and makes enough scratch, so that only kernel images are left to load.
  Trial(context, {.seq_q = 300, .seq_k = 8, .backward = true, .column_major_gradients = true})
      .run({.stream = stream.get()});
  Trial(context, {.seq_k = 8}).run();
  for (const Shape& shape :
       {Shape{.backward = true}, Shape{.cu_q = {0, 9, 49}, .backward = true},
        Shape{.seq_k = 48, .masking_bias = -65504, .backward = true},
        Shape{.causal = kTopLeft, .dropout = 0.3F},
        Shape{.seq_q = 20, .causal = kTopLeft, .dropout = 0.3F, .backward = true}}) {
    expect_capture_once_prepared(Trial(context, shape), stream);
  }
}

TEST_F(Aotriton, FindsAMissingBackwardImageBeforeWritingAnything) {
  const Trial backward(context, {.backward = true});
  const Trial forward(context, {.causal = kTopLeft, .dropout = 0.3F});
  setenv("STANDIN_AOTRITON", "missing_dq_image", 1);
  for (const Trial* trial : {&backward, &forward}) {
    const Error error = error_of([&] { trial->run(); });
    EXPECT_EQ(error.status(), ROCD_UNSUPPORTED);
    EXPECT_THAT(error.what(), HasSubstr("image is missing (400)"));
    EXPECT_TRUE(trial->is_untouched());
  }
  EXPECT_EQ(HIP(hipPeekAtLastError)(), 0);
}

TEST_F(Aotriton, DoesNotHandOnABackwardThatFailsHalfway) {
  const Trial trial(context, {.backward = true});
  trial.prepare();
  setenv("STANDIN_AOTRITON", "missing_dq_image", 1);
  EXPECT_EQ(error_of([&] { trial.run(); }).status(), ROCD_LAUNCH_FAILED);
}

TEST_F(Aotriton, RefusesBackwardForAnotherMask) {
  const Trial trial(context, {.dropout = 0.3F, .backward = true});
  ++trial.call.dropout->mask_id;
  EXPECT_THAT(error_of([&] { trial.run(); }).what(), HasSubstr("but forward drew"));
  EXPECT_TRUE(trial.is_untouched());
}

}  // namespace
}  // namespace rocd::test
