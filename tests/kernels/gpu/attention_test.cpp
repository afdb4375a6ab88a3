// What the attention kernels promise beyond the operation suite: extreme values, and their mask.
#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "kernels/gpu/fixture.hpp"
#include "kernels/operations/builtin_mask.hpp"
#include "kernels/operations/dropout_mask.hpp"

namespace rocd::suite {
namespace {

using testing::ElementsAre;

/// The operands of a trial that has no optional one.
enum Position : std::size_t { kQ, kK, kV, kOut, kLse, kDout, kDq, kDk, kDv };

class AttentionKernels : public OnGpu {
 protected:
  /// Runs the trial, and reads one dense output.
  std::vector<double> results(Trial& trial, Position position) {
    const Placements placements = place(trial);
    run(trial);
    const Operand& output = trial.operands[position];
    const Bytes image = placements[position].read_back(stream_.get());
    std::vector<double> values(output.count());
    for (int64_t i = 0; i < output.count(); ++i) {
      values[i] = load(output.type(), &image[output.first_byte() + i * size_of(output.type())]);
    }
    return values;
  }
};

TEST_F(AttentionKernels, WeightsTooSmallForF16StillCount) {
  // One key outweighs each of the others 2^26 times, which in f16 would round them to zero.
  const auto trial = make_trial(AttentionSpec{.seq_q = 1, .seq_k = 200, .dim = 1, .scale = 1}, 1);
  trial->operands[kQ].fill([](int64_t) { return 1.0; });
  trial->operands[kK].fill([](int64_t key) { return key == 0 ? 18.0 : 0.0; });
  trial->operands[kV].fill([](int64_t key) { return key == 0 ? 0.0 : 60000.0; });
  EXPECT_NEAR(results(*trial, kOut).at(0), 199 * 60000 * std::exp(-18.0), 1e-3);
}

TEST_F(AttentionKernels, ARowThatSeesNoKeyIsZeroWhateverVHolds) {
  const auto trial = make_trial(
      AttentionSpec{.seq_q = 3, .seq_k = 2, .dim = 1, .causal = ROCD_CAUSAL_BOTTOM_RIGHT}, 1);
  trial->operands[kV].fill([](int64_t) { return NAN; });
  EXPECT_THAT(results(*trial, kOut), ElementsAre(0.0, testing::IsNan(), testing::IsNan()));
}

TEST_F(AttentionKernels, TheLargestSoftcapChangesNothing) {
  verify(AttentionSpec{.type = Type::f32, .softcap = std::numeric_limits<float>::max()});
}

TEST_F(AttentionKernels, GradientsOfScoresBeyondF16sRangeStillCount) {
  // Equal weights on pairs of opposite keys and values. Each half adds dout * v * k / 2 to dq,
  // through gradients of scores that are dout * v / 128.
  struct Powers {
    int dout, v[2], k[2];
  };
  for (const Powers& powers : {Powers{-14, {-8, -8}, {14, 14}}, Powers{14, {14, 14}, {-14, -14}},
                               Powers{0, {-10, 10}, {10, -10}}}) {
    const auto trial = make_trial(
        AttentionSpec{
            .seq_q = 1, .seq_k = 128, .dim = 1, .scale = 1, .q_factor = 0, .backward = true},
        1);
    const auto halves = [](const int* power) {
      return [=](int64_t key) { return std::ldexp(key % 2 == 0 ? 1 : -1, power[key / 64]); };
    };
    trial->operands[kK].fill(halves(powers.k));
    trial->operands[kV].fill(halves(powers.v));
    trial->operands[kOut].fill([](int64_t) { return 0.0; });
    trial->operands[kDout].fill([&](int64_t) { return std::ldexp(1, powers.dout); });
    EXPECT_THAT(results(*trial, kDq),
                ElementsAre(std::ldexp(1, powers.dout + powers.v[0] + powers.k[0])));
  }
}

TEST_F(AttentionKernels, WhatSeesNothingHasNoGradientWhateverTheRestHolds) {
  AttentionSpec spec = {
      .seq_q = 2, .seq_k = 1, .dim = 1, .causal = ROCD_CAUSAL_BOTTOM_RIGHT, .backward = true};
  const auto spoiled = [&](Position gradient) {
    const auto trial = make_trial(spec, 1);
    trial->operands[kDout].fill([](int64_t) { return NAN; });
    return results(*trial, gradient);
  };
  EXPECT_THAT(spoiled(kDq), ElementsAre(0.0, testing::IsNan()));
  std::swap(spec.seq_q, spec.seq_k);
  spec.causal = ROCD_CAUSAL_TOP_LEFT;
  EXPECT_THAT(spoiled(kDk), ElementsAre(testing::IsNan(), 0.0));
  EXPECT_THAT(spoiled(kDv), ElementsAre(testing::IsNan(), 0.0));
}

TEST_F(AttentionKernels, KeysWithoutQueryHeadsHaveNoGradient) {
  verify(AttentionSpec{.heads_q = 0, .dim = 5, .backward = true});
}

// The operation suite shows that backward draws forward's mask.
TEST_F(AttentionKernels, TheDropoutMaskIsThatOfTheHeader) {
  for (const Type type : {Type::f16, Type::f32}) {
    const AttentionSpec spec = {.type = type,
                                .batch = 2,
                                .heads_q = 4,
                                .heads_k = 2,
                                .lengths_q = {3, type == Type::f16 ? 131 : 35},
                                .lengths_k = {9, 70}};
    rocd_dropout draws = {sizeof(draws), 0.3F, 0xfedcba9876543210, uint64_t{5} << 40};
    const DropoutMask seen = observe_mask(spec, draws, context_, kGpu, options());
    EXPECT_EQ(seen.kept, builtin_mask(spec, draws));
    EXPECT_NE(draws.mask_id, 0);
  }
}

}  // namespace
}  // namespace rocd::suite
