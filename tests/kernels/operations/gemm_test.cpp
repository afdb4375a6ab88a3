#include "kernels/operations/gemm_trial.hpp"
#include "kernels/operations/suite.hpp"

namespace rocd::suite {
namespace {

constexpr std::initializer_list<Type> kGemmTypes = {Type::f64, Type::f32, Type::f16, Type::bf16};

/// Shrinks some sizes to 1, and drops some leading dimensions.
Shape draw_broadcast(Random& random, Shape shape) {
  for (int64_t& size : shape) size = random.one_in(3) ? 1 : size;
  if (!shape.empty() && random.one_in(3)) shape.erase(shape.begin());
  return shape;
}

void draw_layouts(Random& random, bool friendly, GemmSpec& spec) {
  const auto usual = [&] {
    return random.among({Layout::dense, Layout::transposed, Layout::padded});
  };
  spec.layout_a = friendly ? usual() : Layout::wild;
  spec.layout_b = friendly ? usual() : Layout::wild;
  spec.layout_out = friendly ? random.among({Layout::dense, usual()}) : Layout::wild;
  if (random.one_in(3)) spec.batch_b = draw_broadcast(random, spec.batch);
  if (friendly) return;
  if (random.one_in(3)) spec.batch_a = draw_broadcast(random, spec.batch);
  if (random.one_in(2)) spec.shape_c = draw_broadcast(random, {spec.m, spec.n});
}

GemmSpec draw_gemm(Random& random, bool friendly) {
  GemmSpec spec{.type = random.among(kGemmTypes)};
  const int64_t unit = friendly ? 8 : 1;
  int64_t outer = random.between(1, 3);
  int64_t inner = random.between(1, 4);
  spec.m = random.size(scaled(300, 140));
  spec.n = random.size(scaled(300, 140) / unit);
  spec.k = random.size(scaled(700, 140) / unit);
  const int64_t batch_rank = random.among({0, 0, 1, friendly ? 1 : 2});
  if (batch_rank < 2) outer = 1;
  if (batch_rank < 1) inner = 1;
  shrink_to_budget(random, {&outer, &inner, &spec.m, &spec.n, &spec.k}, unit * unit);
  spec.n *= unit;
  spec.k *= unit;
  spec.batch = {outer, inner};
  spec.batch.erase(spec.batch.begin(), spec.batch.end() - batch_rank);
  spec.alpha = random.among({1.0, 1.0, -0.7, 2.0});
  spec.c = random.among({Addend::none, Addend::none, Addend::separate, Addend::out_itself});
  if (spec.c != Addend::none) spec.beta = random.among({1.0, -1.3, 0.5, 0.0});
  draw_layouts(random, friendly, spec);
  return spec;
}

GemmSpec draw_f32_result(Random& random, bool friendly) {
  GemmSpec spec = draw_gemm(random, friendly);
  spec.type = random.among({Type::f16, Type::bf16});
  spec.result_type = Type::f32;
  return spec;
}

TEST(gemm, RandomCalls) { verify_draws(draw_gemm); }

TEST(gemm, RandomCallsWithAnF32Result) { verify_draws(draw_f32_result); }

TEST(gemm, AnF32ResultOfALinearLayerAndOfALongSum) {
  verify(GemmSpec{.type = Type::bf16,
                  .m = 24,
                  .n = 40,
                  .k = 32,
                  .beta = 1,
                  .c = Addend::separate,
                  .shape_c = Shape{40},
                  .layout_b = Layout::transposed,
                  .result_type = Type::f32});
  verify(GemmSpec{.type = Type::f16,
                  .m = 3,
                  .n = 8,
                  .k = 2100,
                  .beta = 2,
                  .c = Addend::out_itself,
                  .result_type = Type::f32});
}

TEST(gemm, EveryTransposition) {
  constexpr Layout kLayouts[] = {Layout::dense, Layout::transposed};
  for (const Type type : kGemmTypes) {
    for (int bits = 0; bits < 8; ++bits) {
      verify(GemmSpec{.type = type,
                      .m = 24,
                      .n = 40,
                      .k = 16,
                      .layout_a = kLayouts[bits & 1],
                      .layout_b = kLayouts[bits >> 1 & 1],
                      .layout_out = kLayouts[bits >> 2]});
    }
  }
}

// Each dimension in turn is longer than any cache block.
TEST(gemm, OneLongDimension) {
  const int64_t length = scaled(4200, 600);
  for (const Type type : kGemmTypes) {
    verify(GemmSpec{.type = type, .m = length, .n = 9, .k = 5});
    verify(GemmSpec{.type = type, .m = 9, .n = length, .k = 5});
    verify(
        GemmSpec{.type = type, .m = 9, .n = 17, .k = length, .beta = 0.5, .c = Addend::out_itself});
  }
}

TEST(gemm, HalfPrecisionSumsInF32) {
  for (const Type type : {Type::f16, Type::bf16}) {
    verify(GemmSpec{.type = type, .m = 4, .n = 8, .k = scaled(16384, 2048)});
  }
}

TEST(gemm, CMayBeOut) {
  for (const Type type : kGemmTypes) {
    verify(GemmSpec{.type = type, .m = 33, .alpha = 0.5, .beta = -2, .c = Addend::out_itself});
  }
}

TEST(gemm, CMayBeOneRow) {
  verify(GemmSpec{.m = 5, .beta = 1, .c = Addend::separate, .batch = {2}, .shape_c = Shape{16}});
}

TEST(gemm, BetaZeroDoesNotReadC) {
  for (const Type type : kGemmTypes) {
    verify(GemmSpec{.type = type, .beta = 0, .c = Addend::separate});
    verify(GemmSpec{.type = type, .beta = 0, .c = Addend::out_itself});
  }
}

TEST(gemm, AlphaZeroDoesNotReadAOrB) {
  verify(GemmSpec{.alpha = 0, .beta = 2, .c = Addend::separate});
  verify(GemmSpec{.type = Type::f16, .alpha = 0});
}

TEST(gemm, AnEmptySumIsZero) {
  for (const Type type : kGemmTypes) {
    verify(GemmSpec{.type = type, .k = 0});
    verify(GemmSpec{.type = type, .k = 0, .beta = 3, .c = Addend::out_itself});
  }
}

TEST(gemm, EmptyOutputs) {
  verify(GemmSpec{.m = 0});
  verify(GemmSpec{.n = 0});
  verify(GemmSpec{.batch = {2, 0}});
}

TEST(gemm, LengthsAroundTileEdges) {
  for (const int64_t length : {1, 63, 65, 129}) {
    for (const Type type : {Type::f32, Type::bf16}) {
      verify(GemmSpec{.type = type, .m = length, .n = 1, .k = 3});
      verify(GemmSpec{.type = type, .m = 1, .n = length, .k = 3});
      verify(GemmSpec{.type = type, .m = 1, .n = 2, .k = length, .layout_b = Layout::transposed});
    }
  }
}

}  // namespace
}  // namespace rocd::suite
