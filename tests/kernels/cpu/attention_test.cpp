// The paths of attention backward, of dropout, and of reading a KV cache.
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/cpu_kernels.hpp"
#include "kernels/operations/attention_draws.hpp"
#include "kernels/operations/builtin_mask.hpp"

namespace rocd::suite {
namespace {

TEST_F(cpu_kernels, DecodeWithEveryNumberOfRows) {
  for (int64_t rows = 1; rows <= 16; ++rows) {
    // A whole tile of keys and a short one, with columns left over from every width of vector.
    expect_right(AttentionSpec{.type = std::array{Type::f32, Type::f16, Type::bf16}[rows % 3],
                               .heads_q = rows,
                               .seq_q = 1,
                               .seq_k = 256 + rows * 3,
                               .dim = 35,
                               .dim_v = 83});
  }
}

TEST_F(cpu_kernels, KeysReadOutOfOrderKeepTheirBiasMaskAndDropout) {
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    expect_right(AttentionSpec{.type = Type::f32,
                               .heads_q = 2,
                               .seq_q = 3,
                               .seq_k = 520,
                               .dim = 19,
                               .causal = kBottomRight,
                               .window_left = 509,
                               .bias = Bias::hiding,
                               .layout = layout,
                               .dropout = 0.25f});
  }
}

TEST_F(cpu_kernels, HeadsOfAPageShareAnItem) {
  for (const int64_t heads : {6, 8}) {
    expect_right(AttentionSpec{.batch = 9,
                               .heads_q = heads,
                               .heads_k = heads,
                               .seq_q = 1,
                               .dim = 4,
                               .lengths_k = {1030, 0, 1, 2, 3, 4, 5, 6, 17},
                               .cached = true,
                               .page_size = 16});
  }
}

TEST_F(cpu_kernels, BackwardAcrossBlocksTilesAndStrips) {
  for (const int64_t length : {24, 25, 96, 97, 128, 129, 193}) {
    AttentionSpec spec{.type = Type::f32,
                       .seq_q = length,
                       .seq_k = length,
                       .dim = 5,
                       .dim_v = 18,
                       .backward = true};
    expect_right(spec);
    spec.heads_q = 3;
    spec.seq_k += 7;
    spec.causal = kBottomRight;
    spec.window_left = length / 2;
    spec.bias = Bias::hiding;
    expect_right(spec);
  }
}

TEST_F(cpu_kernels, BackwardMergesItsStrands) {
  for (const auto& [queries, keys] : {std::pair{1600, 9}, {9, 1600}, {1030, 1030}}) {
    expect_right(AttentionSpec{.type = Type::f32,
                               .seq_q = queries,
                               .seq_k = keys,
                               .dim = 3,
                               .window_left = queries == keys ? 40 : 1500,
                               .backward = true});
  }
}

TEST_F(cpu_kernels, BackwardKeepsNanFromWhatIsHidden) {
  // Query 0 sees nothing, and query 1 sees keys 0 and 2 with equal weights.
  const float q[] = {NAN, 1}, k[] = {2, 5, 2}, v[] = {1, NAN, 3}, out[] = {0, 2}, dout[] = {NAN, 4};
  const float bias[] = {-INFINITY, -INFINITY, -INFINITY, 0, -INFINITY, 0};
  const float lse[] = {-INFINITY, 2 + std::log(2.0f)};
  std::vector<float> dq(2, NAN), dk(3, NAN), dv(3, NAN);
  const auto rows = [](const float* data) { return Tensor(data, f32, {1, 1, 2, 1}); };
  const auto keys = [](const float* data) { return Tensor(data, f32, {1, 1, 3, 1}); };
  const Attention forward{.q = rows(q),
                          .k = keys(k),
                          .v = keys(v),
                          .out = rows(out),
                          .lse = {lse, f32, {1, 1, 2}},
                          .bias = {bias, f32, {2, 3}}};
  Context().run(
      AttentionBackward{forward, rows(dout), rows(dq.data()), keys(dk.data()), keys(dv.data())},
      kBuiltin);
  EXPECT_EQ(dq, std::vector<float>({0, 0}));
  for (int key = 0; key < 3; ++key) {
    EXPECT_NEAR(dk[key], 2 * (key - 1), 1e-6) << key;
    EXPECT_NEAR(dv[key], key == 1 ? 0 : 2, 1e-6) << key;
  }
}

// Such a bias swallows the scores, and in lse also the logarithm of the number of keys.
TEST_F(cpu_kernels, BackwardWeighsARowUnderAHugeBiasAsForwardDid) {
  constexpr int64_t kRows = 150, kKeys = 200, kPadded = 133;
  for (const float huge : {-1e9f, 1e9f, std::numeric_limits<float>::lowest()}) {
    const std::vector<float> q(kRows, 1), k(kKeys, 1), dout(kRows, 1);
    std::vector<float> v(kKeys, -1), bias(kRows), out(kRows), lse(kRows), dq(kRows), dk(kKeys),
        dv(kKeys);
    std::fill_n(v.begin(), kKeys / 2, 1.0f);
    std::fill_n(bias.begin() + 3, kPadded, huge);
    const auto column = [](const std::vector<float>& values) {
      return Tensor(values.data(), f32, {1, 1, std::ssize(values), 1});
    };
    const Attention forward{
        column(q),   column(k), column(v), column(out), {lse.data(), f32, {1, 1, kRows}},
        column(bias)};
    Context().run(forward, kBuiltin);
    Context().run(AttentionBackward{forward, column(dout), column(dq), column(dk), column(dv)},
                  kBuiltin);
    for (int64_t key = 0; key < kKeys; ++key) {
      ASSERT_NEAR(dv[key], 1.0 * kRows / kKeys, 1e-5) << huge << ", key " << key;
      ASSERT_NEAR(dk[key], v[key] * kRows / kKeys, 1e-5) << huge << ", key " << key;
    }
  }
}

TEST_F(cpu_kernels, DropoutDrawsTheSharedMask) {
  // Each kernel, with and without a cut by keys, and panels whose lanes mix heads.
  for (const auto& [queries, keys] :
       {std::pair<Shape, Shape>{{2, 45}, {9, 100}}, {{1, 7}, {1030, 1030}}}) {
    const AttentionSpec spec{
        .batch = 2, .heads_q = 6, .heads_k = 2, .lengths_q = queries, .lengths_k = keys};
    rocd_dropout draws{sizeof(draws), 0.3f, 0xfedcba9876543210, uint64_t{5} << 40};
    EXPECT_TRUE(observe_mask(spec, draws, Context(), cpu, kBuiltin).kept ==
                builtin_mask(spec, draws))
        << keys[0] << " keys";
  }
}

}  // namespace
}  // namespace rocd::suite
