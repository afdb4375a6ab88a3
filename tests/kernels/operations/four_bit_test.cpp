#include <cmath>

#include "kernels/operations/four_bit_trial.hpp"
#include "kernels/operations/suite.hpp"

namespace rocd::suite {
namespace {

constexpr std::initializer_list<Format> kFormats = {Format::nf4, Format::fp4};
constexpr std::initializer_list<int64_t> kBlocksizes = {32, 64, 128, 256, 512, 1024, 2048, 4096};

WeightsSpec draw_weights(Random& random, bool friendly) {
  WeightsSpec weights{.format = random.among(kFormats)};
  weights.blocksize = friendly ? random.among({64, 64, 128}) : random.among(kBlocksizes);
  if (random.one_in(3)) weights.nested_blocksize = friendly ? 256 : random.among({2, 64, 256});
  if (!friendly && random.one_in(2)) weights.layout = Layout::wild;
  return weights;
}

template <class Spec>
Spec draw_conversion(Random& random, bool friendly) {
  Spec spec{.type = random.among(kTypes), .weights = draw_weights(random, friendly)};
  if (friendly) {
    spec.shape = {random.size(scaled(100, 12)), 64 * random.between(1, 8)};
    return spec;
  }
  spec.shape = {random.size(scaled(700, 150))};
  for (int64_t more = random.between(0, 3); more > 0; --more) {
    spec.shape.insert(spec.shape.begin(), random.size(scaled(7, 4)));
  }
  spec.layout = random.one_in(3) ? Layout::dense : Layout::wild;
  return spec;
}

Matmul4bitSpec draw_matmul(Random& random, bool friendly) {
  Matmul4bitSpec spec{.type = random.among(kTypes), .weights = draw_weights(random, friendly)};
  const int64_t unit = friendly ? spec.weights.blocksize : 1;
  int64_t m = random.among<int64_t>({1, random.between(1, 8), random.size(scaled(150, 70))});
  spec.n = random.size(scaled(200, 70));
  spec.k = random.size(scaled(1100, 300) / unit);
  shrink_to_budget(random, {&m, &spec.n, &spec.k}, unit);
  spec.k *= unit;
  spec.rows = {m};
  spec.bias = random.one_in(3);
  spec.layout = friendly ? Layout::dense : Layout::wild;
  return spec;
}

/// Calls `use` with each type and format.
void for_each_encoding(const std::function<void(Type, Format)>& use) {
  for (const Type type : kTypes) {
    for (const Format format : kFormats) use(type, format);
  }
}

/// Conversions that both directions share.
template <class Spec>
void verify_every_blocksize() {
  for (const int64_t blocksize : kBlocksizes) {
    for (const Format format : kFormats) {
      verify(
          Spec{.type = Type::f16, .weights = {format, blocksize}, .shape = {2 * blocksize + 37}});
    }
  }
}

template <class Spec>
void verify_awkward_counts() {
  for (const int64_t count : {0, 1, 63, 65, 129}) {
    for_each_encoding([&](Type type, Format format) { verify(Spec{type, {format}, {count}}); });
  }
}

template <class Spec>
void verify_unusual_views() {
  verify(Spec{.type = Type::bf16, .shape = {6, 96}, .layout = Layout::every_second_row});
  verify(Spec{.type = Type::f16, .shape = {7, 33}, .layout = Layout::transposed});
  verify(Spec{.shape = {}});
  verify(Spec{.shape = {2, 1, 3, 2, 2, 1, 2, 5}});
}

void verify_values(Type type, Format format, const std::vector<double>& values) {
  verify(QuantizeSpec{type, {format}, {std::ssize(values)}, Layout::dense, values});
}

TEST(quantize_4bit, RandomCalls) { verify_draws(draw_conversion<QuantizeSpec>); }
TEST(quantize_4bit, EveryBlockSize) { verify_every_blocksize<QuantizeSpec>(); }
TEST(quantize_4bit, EmptyOddAndShortCounts) { verify_awkward_counts<QuantizeSpec>(); }
TEST(quantize_4bit, UnusualViews) { verify_unusual_views<QuantizeSpec>(); }

// Where the scale is not 1, dividing by it gives other codes than multiplying by its reciprocal.
TEST(quantize_4bit, ValuesOnAndBesideEachThreshold) {
  for (const Format format : kFormats) {
    std::vector<double> values;
    for (const float scale : {1.0F, 3.0F, 0.7F, 41.0F}) {
      values.push_back(scale);
      for (const float threshold : reference::thresholds(format)) {
        const float tie = threshold * scale;
        values.insert(values.end(), {std::nextafter(tie, -scale), tie, std::nextafter(tie, scale)});
      }
      values.insert(values.end(), {-0.0, -1e-20});
      values.resize((values.size() + 63) / 64 * 64);
    }
    verify_values(Type::f32, format, values);
  }
}

TEST(quantize_4bit, AllZeroBlocks) {
  std::vector<double> values(64 * 3 + 5, 0.0);
  values[1] = -0.0;
  values[70] = -2;
  for_each_encoding([&](Type type, Format format) { verify_values(type, format, values); });
}

TEST(quantize_4bit, ABlockThatIsNotFiniteGetsANanScale) {
  std::vector<double> values(64 * 6 + 3, 0.25);
  values[7] = -3;
  for (const int position : {0, 64 + 63, 64 * 6 + 2}) values[position] = NAN;
  values[64 * 3 + 17] = INFINITY;
  values[64 * 4 + 32] = -HUGE_VAL;
  for_each_encoding([&](Type type, Format format) { verify_values(type, format, values); });
}

TEST(quantize_4bit, ASubnormalBlockKeepsItsZerosAndItsProportions) {
  std::vector<double> values(64 * 4 + 3, 0.0);
  for (const double unit : {0x1p-133, 0x1p-131, 0x1p-128}) {
    for (int i = 0; i < std::ssize(values); ++i) values[i] = i / 64 == 2 ? 1 : (i % 7 - 3) * unit;
    for (const Format format : kFormats) {
      for (const Type type : {Type::f32, Type::bf16}) verify_values(type, format, values);
    }
  }
}

TEST(dequantize_4bit, RandomCalls) { verify_draws(draw_conversion<DequantizeSpec>); }
TEST(dequantize_4bit, EveryBlockSize) { verify_every_blocksize<DequantizeSpec>(); }
TEST(dequantize_4bit, EmptyOddAndShortCounts) { verify_awkward_counts<DequantizeSpec>(); }
TEST(dequantize_4bit, UnusualViews) { verify_unusual_views<DequantizeSpec>(); }

TEST(dequantize_4bit, SeveralNestedBlocks) {
  verify(DequantizeSpec{Type::f32, {Format::nf4, 64, 256}, {257, 64}});
  verify(DequantizeSpec{Type::bf16, {Format::fp4, 32, 4}, {999}});
}

TEST(matmul_4bit, RandomCalls) { verify_draws(draw_matmul); }

TEST(matmul_4bit, EveryBlockSize) {
  for (const int64_t blocksize : kBlocksizes) {
    for (const Type type : {Type::f32, Type::f16}) {
      verify(Matmul4bitSpec{
          .type = type, .weights = {Format::nf4, blocksize}, .n = 4, .k = 2 * blocksize});
    }
  }
}

TEST(matmul_4bit, FewAndManyRows) {
  for (const int64_t rows : {1, 4, 17, 67}) {
    for (const Type type : kTypes) {
      verify(Matmul4bitSpec{
          .type = type, .rows = {rows}, .n = scaled(72, 16), .k = 128, .bias = true});
    }
  }
}

TEST(matmul_4bit, RowsThatStartInsideABlockOrAByte) {
  for (const int64_t k : {1, 63, 65, 129}) {
    verify(Matmul4bitSpec{.type = Type::f32, .weights = {Format::fp4}, .n = 5, .k = k});
    verify(Matmul4bitSpec{.type = Type::bf16, .rows = {20}, .n = 7, .k = k});
  }
}

TEST(matmul_4bit, SeveralNestedBlocks) {
  for (const int64_t rows : {1, 9}) {
    verify(Matmul4bitSpec{.weights = {Format::nf4, 64, 256}, .rows = {rows}, .n = 66, .k = 256});
  }
}

TEST(matmul_4bit, AnyNumberOfLeadingDimensions) {
  verify(Matmul4bitSpec{.rows = {}});
  verify(Matmul4bitSpec{.rows = {2, 3}, .bias = true});
}

TEST(matmul_4bit, EmptyTensors) {
  verify(Matmul4bitSpec{.rows = {0}});
  verify(Matmul4bitSpec{.n = 0});
  verify(Matmul4bitSpec{.k = 0, .bias = true});
  verify(Matmul4bitSpec{.rows = {40}, .k = 0});
}

}  // namespace
}  // namespace rocd::suite
