// Each pack has conversions, exponentials and searches of its own. These pin them down.
#include <sys/mman.h>

#include <cmath>
#include <numeric>

#include "kernels/cpu/cpu_kernels.hpp"
#include "kernels/operations/four_bit_trial.hpp"

namespace rocd::suite {
namespace {

constexpr int64_t kPatterns = 65536;
constexpr int64_t kBlock = 32;
constexpr std::pair<Type, rocd_dtype> kHalfTypes[] = {{Type::f16, f16}, {Type::bf16, bf16}};

template <class T>
Tensor view(const std::vector<T>& values, rocd_dtype dtype, const Dims& shape) {
  return {values.data(), dtype, shape};
}

double value_of(Type type, uint16_t bits) { return reference::load(type, &bits); }

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

TEST_F(cpu_kernels, EveryHalfPrecisionValueIsLoadedExactly) {
  std::vector<uint16_t> all(kPatterns), out(kPatterns);
  std::iota(all.begin(), all.end(), 0);
  for (const auto& [type, dtype] : kHalfTypes) {
    // A block's scale shows its magnitude in f32, and a product with 1 shows sign and NaN.
    std::vector<uint8_t> packed(kPatterns * kBlock / 2);
    std::vector<float> absmax(kPatterns);
    Context().run(Quantize4bit{view(all, dtype, {kPatterns, kBlock}).with_strides({1, 0}),
                               {ROCD_FORMAT_NF4, kBlock, view(packed, u8, {std::ssize(packed)}),
                                view(absmax, f32, {kPatterns})}},
                  kBuiltin);
    std::vector<uint16_t> one(1);
    reference::store(type, one.data(), 1);
    Context().run(Gemm{.a = view(one, dtype, {1, 1}),
                       .b = view(all, dtype, {1, kPatterns}),
                       .out = view(out, dtype, {1, kPatterns})},
                  kBuiltin);
    for (const uint16_t bits : all) {
      const double value = value_of(type, bits);
      ASSERT_TRUE(same(absmax[bits], std::isfinite(value) ? std::abs(value) : NAN)) << bits;
      ASSERT_TRUE(same(value_of(type, out[bits]), value)) << bits << " became " << out[bits];
    }
  }
}

// Each tie between neighbouring values of the type, the f32 on each side of it, and the extremes.
std::vector<float> rounding_edges(Type type) {
  std::vector<float> edges{0,
                           INFINITY,
                           NAN,
                           std::bit_cast<float>(0x7fffffff),
                           std::numeric_limits<float>::max(),
                           std::numeric_limits<float>::denorm_min()};
  double gap = 0;
  for (uint16_t bits = 0; std::isfinite(value_of(type, bits)); ++bits) {
    const double low = value_of(type, bits);
    if (const double high = value_of(type, bits + 1); std::isfinite(high)) gap = high - low;
    const auto tie = static_cast<float>(low + gap / 2);
    edges.insert(edges.end(), {std::nextafter(tie, 0.0f), tie, std::nextafter(tie, INFINITY)});
  }
  return edges;
}

TEST_F(cpu_kernels, EveryTieIsRoundedToEven) {
  for (const auto& [type, dtype] : kHalfTypes) {
    // The codes for 1 and -1 decode to the block's scale, rounded.
    const std::vector<float> scales = rounding_edges(type);
    const int64_t count = std::ssize(scales) * kBlock;
    const std::vector<uint8_t> packed(count / 2, 0xf0);
    std::vector<uint16_t> out(count);
    Context().run(Dequantize4bit{{ROCD_FORMAT_NF4, kBlock, view(packed, u8, {count / 2}),
                                  view(scales, f32, {std::ssize(scales)})},
                                 view(out, dtype, {count})},
                  kBuiltin);
    for (std::size_t i = 0; i < scales.size(); ++i) {
      const double wanted = reference::rounded(type, scales[i]);
      ASSERT_TRUE(same(value_of(type, out[i * kBlock]), wanted) &&
                  same(value_of(type, out[i * kBlock + 1]), -wanted))
          << scales[i];
    }
  }
}

// The suite tries the f32 values beside each threshold. This tries every lane, and scales whose
// reciprocals are inexact, infinite or zero.
TEST_F(cpu_kernels, ThresholdsHoldInEveryLaneAndAtEveryScale) {
  for (const Format format : {Format::nf4, Format::fp4}) {
    std::vector<double> values;
    for (const float scale : {1.0f, 0.7f, 3.3f, 1e-30f, 1e-39f, 3e38f, INFINITY}) {
      for (const float threshold : reference::thresholds(format)) {
        const float edge = std::isinf(scale) ? threshold : threshold * scale;
        for (const float value :
             {std::nextafter(edge, -INFINITY), edge, std::nextafter(edge, INFINITY)}) {
          values.insert(values.end(), kBlock - 1, value);
          values.push_back(-scale);
        }
      }
    }
    expect_right(
        QuantizeSpec{.weights = {format, kBlock}, .shape = {std::ssize(values)}, .values = values});
  }
}

// Finer than any table that a pack finds the nearest threshold in.
TEST_F(cpu_kernels, EveryPartOfTheRangeGetsItsCode) {
  std::vector<double> values;
  for (int i = -32768; i <= 32768; ++i) {
    if (values.size() % kBlock == 0) values.push_back(1);
    values.push_back(i / 32768.0);
  }
  for (const Format format : {Format::nf4, Format::fp4}) {
    expect_right(
        QuantizeSpec{.weights = {format, kBlock}, .shape = {std::ssize(values)}, .values = values});
  }
}

TEST_F(cpu_kernels, AValueWhoseScalingUnderflowsHasNoSign) {
  expect_right(
      QuantizeSpec{.weights = {Format::fp4}, .shape = {3}, .values = {1e30, -1e-17, -1e-14}});
}

TEST_F(cpu_kernels, TheSpareNibbleIsZeroEvenInASubnormalBlock) {
  const std::vector<float> x{1e-39f};
  std::vector<uint8_t> packed(1);
  std::vector<float> absmax(1);
  Context().run(
      Quantize4bit{view(x, f32, {1}),
                   {ROCD_FORMAT_NF4, kBlock, view(packed, u8, {1}), view(absmax, f32, {1})}},
      kBuiltin);
  EXPECT_EQ(packed[0], 0xf7);
}

// With one dimension and a scale of 1, the score is q * k.
struct Scores {
  std::vector<float> q, k, v;
  std::vector<float> out = q, lse = q;

  Attention call() const {
    const Dims rows{1, 1, std::ssize(q), 1};
    const Dims keys{1, 1, std::ssize(k), 1};
    return {.q = view(q, f32, rows),
            .k = view(k, f32, keys),
            .v = view(v, f32, keys),
            .out = view(out, f32, rows),
            .lse = view(lse, f32, {1, 1, std::ssize(q)}),
            .scale = 1.0f};
  }
};

TEST_F(cpu_kernels, ExpAndTanhAreAccurateToAFewUlps) {
  std::vector<float> sweep(18'200);  // From 1e-6 to 80.
  std::ranges::generate(sweep, [x = 1e-6]() mutable { return static_cast<float>(x *= 1.001); });
  const double ulp = reference::epsilon(Type::f32);

  Scores softmax{sweep, {0, -1}, {0, 1}};
  Context().run(softmax.call(), kBuiltin);
  Scores capped{sweep, {-1}, {1}};
  Attention call = capped.call();
  call.softcap = 2;
  Context().run(call, kBuiltin);
  for (std::size_t i = 0; i < sweep.size(); ++i) {
    const double x = sweep[i];
    // Rounding x * log2(e) costs in proportion to x, as rounding x itself did.
    ASSERT_NEAR(softmax.out[i] * (1 + std::exp(x)), 1, (3 + x) * ulp) << x;
    ASSERT_NEAR(capped.lse[i] / (2 * std::tanh(-x / 2)), 1, 3 * ulp) << x;
  }
}

TEST_F(cpu_kernels, NanThatARowSeesReachesItsResult) {
  for (const std::size_t queries : {2, 40, 70}) {
    for (const std::size_t key : {0, 701, 1499}) {
      const Scores clean{std::vector(queries, 1.0f), std::vector(1500, 0.5f),
                         std::vector(1500, 2.0f)};
      Scores in_q = clean, in_k = clean, in_v = clean;
      in_q.q[0] = in_k.k[key] = in_v.v[key] = NAN;
      for (const Scores* scores : {&in_q, &in_k, &in_v}) Context().run(scores->call(), kBuiltin);
      EXPECT_TRUE(std::isnan(in_q.out[0]) && std::isnan(in_q.lse[0])) << queries;
      EXPECT_FLOAT_EQ(in_q.out[1], 2);
      EXPECT_TRUE(std::isnan(in_k.out.back()) && std::isnan(in_k.lse.back()))
          << queries << " " << key;
      EXPECT_TRUE(std::isnan(in_v.out.back())) << queries << " " << key;
    }
  }
}

TEST_F(cpu_kernels, AScaleThatIsNotFiniteSpoilsOnlyItsOwnRow) {
  const std::vector<uint8_t> packed(kBlock, 0xff);
  const std::vector<float> scales{2, NAN}, x(kBlock, 1);
  std::vector<float> out(2);
  Context().run(Matmul4bit{.x = view(x, f32, {1, kBlock}),
                           .weights = {ROCD_FORMAT_NF4, kBlock, view(packed, u8, {kBlock}),
                                       view(scales, f32, {2})},
                           .out = view(out, f32, {1, 2})},
                kBuiltin);
  EXPECT_EQ(out[0], 2 * kBlock);
  EXPECT_TRUE(std::isnan(out[1]));
}

// ---- With AVX2, bf16 is multiplied by 4-bit weights in fixed point ------------------------------

// Two rows of x, the second ordinary, against weights whose column 0 is zero in every third row.
void expect_each_result_accurate(Format format, double scale,
                                 const std::function<double(int64_t, double)>& change) {
  constexpr int64_t m = 2, n = 35, k = 7 * kBlock;
  Random random(1);
  std::vector<uint16_t> x(m * k), out(m * n);
  for (int64_t i = 0; i < m * k; ++i) {
    reference::store(Type::bf16, &x[i], i < k ? change(i, random.value()) : random.value());
  }
  std::vector<uint8_t> packed(n * k / 2);
  for (uint8_t& pair : packed) pair = random.between(0, 255);
  for (int64_t j = 0; j < n; j += 3) packed[j * k / 2] = reference::encode(format, 0) << 4 | 3;
  std::vector<float> scales(n * k / kBlock);
  for (float& one : scales) one = static_cast<float>(scale * (0.5 + random.fraction()));
  Context().run(Matmul4bit{.x = view(x, bf16, {m, k}),
                           .weights = {format == Format::nf4 ? ROCD_FORMAT_NF4 : ROCD_FORMAT_FP4,
                                       kBlock, view(packed, u8, {std::ssize(packed)}),
                                       view(scales, f32, {std::ssize(scales)})},
                           .out = view(out, bf16, {m, n})},
                {.provider = "builtin-cpu"});
  for (int64_t i = 0; i < m * n; ++i) {
    double exact = 0, magnitudes = 0;
    for (int64_t l = 0, w = i % n * k; l < k; ++l, ++w) {
      const double term = value_of(Type::bf16, x[i / n * k + l]) * scales[w / kBlock] *
                          reference::decode(format, packed[w / 2] >> (w % 2 == 0 ? 4 : 0) & 15);
      exact += term;
      magnitudes += std::abs(term);
    }
    const double got = value_of(Type::bf16, out[i]);
    if (same(got, reference::rounded(Type::bf16, exact))) continue;
    // Plain arithmetic, which rounds each weight to bf16, may be off by 2^-8 of the magnitudes.
    ASSERT_NEAR(got, exact, 0x1p-7 * std::abs(exact) + 0x1p-14 * magnitudes + 0x1p-134) << i;
  }
}

TEST_F(cpu_kernels, NoActivationSpoilsA4bitProductOfWhichItIsNoPart) {
  for (const Format format : {Format::nf4, Format::fp4}) {
    for (const double outlier : {1e2, 1e4, 1e6, 1e30, 1e38, double{INFINITY}, double{NAN}}) {
      SCOPED_TRACE(outlier);
      expect_each_result_accurate(format, 1,
                                  [&](int64_t i, double v) { return i == 0 ? outlier : v; });
    }
  }
}

// Beside the outlier, each 65.5 becomes 66. Only the second row of weights takes the outlier.
TEST_F(cpu_kernels, RoundingTheActivationsCostsNoMoreThanRoundingTheResult) {
  std::vector<uint16_t> x(kBlock), out(2);
  for (const int i : {0, 1, 2}) reference::store(Type::bf16, &x[i], i == 0 ? 16384 : 65.5);
  std::vector<uint8_t> packed(kBlock, 0x77);
  packed[0] = 0x7f;
  packed[1] = packed[kBlock / 2] = 0xf7;
  const std::vector<float> scales{1, 1};
  Context().run(Matmul4bit{.x = view(x, bf16, {1, kBlock}),
                           .weights = {ROCD_FORMAT_NF4, kBlock, view(packed, u8, {kBlock}),
                                       view(scales, f32, {2})},
                           .out = view(out, bf16, {1, 2})},
                kBuiltin);
  EXPECT_EQ(value_of(Type::bf16, out[0]), 131);
}

TEST_F(cpu_kernels, A4bitProductIsAccurateAtEveryMagnitude) {
  constexpr std::pair<double, double> kSizes[] = {
      {1, 1},         {0, 1},        {1, 0},        {1e-39, 1e30}, {1e-35, 1},
      {1e-18, 1e-19}, {1e30, 1e-30}, {1e36, 1e-30}, {1, -1e30},    {1e17, 1e17}};
  for (const Format format : {Format::nf4, Format::fp4}) {
    for (const auto& sizes : kSizes) {
      SCOPED_TRACE(testing::PrintToString(sizes));
      expect_each_result_accurate(format, sizes.second,
                                  [&](int64_t, double v) { return v * sizes.first; });
    }
    expect_each_result_accurate(
        format, 1, [](int64_t i, double v) { return std::ldexp(v, static_cast<int>(i * 7 % 41)); });
  }
}

// The largest values that can share a unit, all with the code for 1, and then for -1.
TEST_F(cpu_kernels, NoSumOfIntegerProductsOverflows) {
  for (const int64_t every : {1, 2, 4, 32}) {
    const auto trial =
        make_trial(Matmul4bitSpec{.type = Type::bf16, .weights = {Format::fp4}, .n = 2}, 0);
    operand_of(*trial, "packed").fill([](int64_t i) { return i < 32 ? 0x33 : 0xbb; });
    operand_of(*trial, "x").fill([&](int64_t i) { return i % every == 0 ? 255 : 0; });
    expect_right(*trial);
  }
}

// Blocks of weights 1 and -1, which plain arithmetic adds up exactly, with and without a bias that
// cancels the sum. Rounding a code's value would show.
TEST_F(cpu_kernels, A4bitProductThatCancelsIsAccurate) {
  for (const bool bias : {false, true}) {
    const auto trial = make_trial(Matmul4bitSpec{.type = Type::bf16, .k = 128, .bias = bias}, 0);
    const auto is_negative = [&](int64_t block) { return !bias && block % 2 == 1; };
    operand_of(*trial, "packed").fill([&](int64_t i) { return is_negative(i / 32) ? 0x00 : 0x88; });
    operand_of(*trial, "absmax").fill([&](int64_t i) {
      return is_negative(i) ? 1 : 1 / reference::decode(Format::nf4, 8);
    });
    operand_of(*trial, "x").fill([](int64_t) { return 256; });
    if (bias) operand_of(*trial, "bias").fill([](int64_t) { return -256 * 128; });
    expect_right(*trial);
  }
}

// Untouched pages read as zeros and take no memory.
TEST_F(cpu_kernels, WeightsPastTwoToThe31AreReached) {
  constexpr int64_t k = 65536, n = 32769, kBlocksize = 4096, kBytes = n * k / 2;
  void* packed = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(packed, MAP_FAILED);
  static_cast<uint8_t*>(packed)[kBytes - 1] = 0x03;  // In FP4, a 0 and a 1.
  std::vector<float> scales(n * k / kBlocksize, 1), out(n, NAN);
  scales.back() = 5;
  const std::vector<float> x(k, 3);
  Context().run(Matmul4bit{.x = view(x, f32, {1, k}),
                           .weights = {ROCD_FORMAT_FP4, kBlocksize, Tensor(packed, u8, {kBytes}),
                                       view(scales, f32, {std::ssize(scales)})},
                           .out = view(out, f32, {1, n})},
                kBuiltin);
  munmap(packed, kBytes);
  EXPECT_EQ(out.back(), 15);
  EXPECT_EQ(std::ranges::count(out, 0.0f), n - 1);
}

}  // namespace
}  // namespace rocd::suite
