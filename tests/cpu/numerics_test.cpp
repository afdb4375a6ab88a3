// Each pack has conversions, exponentials and searches of its own. These pin them down.
#include <sys/mman.h>

#include <cmath>
#include <numeric>

#include "cpu/cpu_kernels.hpp"
#include "operations/four_bit_trial.hpp"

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
      ASSERT_EQ(absmax[bits], std::isnan(value) ? 0 : std::abs(value)) << bits;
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
