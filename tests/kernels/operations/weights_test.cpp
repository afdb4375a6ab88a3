#include <cmath>

#include "framework/reference/weights.hpp"
#include "kernels/operations/suite.hpp"
#include "kernels/operations/weights_trial.hpp"

namespace rocd::suite {
namespace {

/// A broadcast would put any byte in a scale, so that is left out.
Layout draw_stored_layout(Random& random) {
  return random.among(
      {Layout::dense, Layout::transposed, Layout::padded, Layout::every_second_row});
}

CheckpointSpec draw_checkpoint(Random& random, bool friendly) {
  CheckpointSpec spec{.format = kWeightFormats[random.between(0, std::ssize(kWeightFormats) - 1)]};
  spec.n = random.size(scaled(150, 40));
  spec.k = random.size(scaled(700, 200));
  spec.experts = random.one_in(3) ? random.between(1, 4) : 0;
  spec.group_size = random.among<int64_t>({16, 32, 48, 64, 128, 256, spec.k});
  spec.group_rows = random.among<int64_t>({1, 5, 128});
  spec.stored = random.among(kTypes);
  if (spec.format == "fp8" && random.one_in(4)) spec.stored = Type::u8;
  spec.symmetric = random.one_in(2);
  spec.group_index =
      (spec.format.starts_with("gptq") || spec.format == "pack_quantized") && random.one_in(2);
  spec.imported = friendly || random.one_in(2);
  if (!friendly) spec.layout = draw_stored_layout(random);

  int64_t unit = spec.format == "mxfp4" ? 32 : reference::block_of(spec.format).columns;
  if (unit == 0)
    unit = spec.format == "dense" || spec.format == "fp8" || spec.group_index ? 1 : spec.group_size;
  spec.k = (spec.k + unit - 1) / unit * unit;
  return spec;
}

ImportSpec draw_import(Random& random, bool friendly) {
  return {draw_checkpoint(random, friendly)};
}

DecodeSpec draw_decoding(Random& random, bool friendly) {
  DecodeSpec spec{random.among(kTypes), draw_checkpoint(random, friendly)};
  spec.weights.any_bits = random.one_in(2);
  if (friendly) return spec;
  const int64_t all = spec.weights.n * std::max<int64_t>(spec.weights.experts, 1);
  spec.rows = random.between(0, all);
  spec.first_row = spec.rows > 0 ? random.between(0, all - spec.rows) : 0;
  spec.layout = Layout::wild;
  return spec;
}

ProductSpec draw_product(Random& random, bool friendly) {
  ProductSpec spec{random.among(kTypes), draw_checkpoint(random, friendly)};
  spec.m = random.one_in(3) ? random.between(1, 5) : random.size(140);
  spec.picks = random.between(1, 3);
  shrink_to_budget(random, {&spec.m, &spec.weights.n}, spec.weights.k * spec.picks);
  spec.x_for_each_pick = random.one_in(2);
  spec.bias = random.one_in(2);
  if (!friendly) spec.layout = Layout::wild;
  return spec;
}

EncodeSpec draw_encoding(Random& random, bool friendly) {
  EncodeSpec spec{random.among(kTypes)};
  CheckpointSpec& out = spec.weights;
  out = {.format = random.among<std::string_view>({"mxfp4", "pack_quantized"}),
         .n = random.size(40)};
  out.experts = random.between(0, 2);
  out.k = out.group_size = random.size(100);
  if (out.format == "mxfp4" || random.one_in(2)) {
    out.group_size = random.among<int64_t>({32, 96, 128});
    out.k = out.group_size * random.between(1, 3);
  }
  out.stored = random.among(kTypes);
  out.symmetric = random.one_in(2);
  if (!friendly) spec.layout = out.layout = Layout::wild;
  return spec;
}

TEST(import_weights, RandomCalls) { verify_draws(draw_import); }

TEST(import_weights, EveryFormatGivesTheSameBytesOnEveryDevice) {
  for (const std::string_view format : kWeightFormats)
    verify(ImportSpec{{.format = format, .n = 19, .k = 512}});
}

TEST(dequantize, RandomCalls) { verify_draws(draw_decoding); }

TEST(dequantize, AnyBitsInEveryFormat) {
  for (const std::string_view format : kWeightFormats) {
    verify(DecodeSpec{.weights = {.format = format, .n = scaled(200, 19), .any_bits = true}});
  }
}

TEST(dequantize, Fp8WithPowersOfTwoForScales) {
  verify(DecodeSpec{.weights = {.format = "fp8", .n = 70, .stored = Type::u8, .any_bits = true}});
}

TEST(matmul_quantized, RandomCalls) { verify_draws(draw_product); }

TEST(matmul_quantized, EveryFormatWithOneFewAndManyRows) {
  int turn = 0;
  for (const std::string_view format : kWeightFormats) {
    for (const int64_t m : {1, 3, 11, 50}) {
      const Type type = kTypes.begin()[++turn % 3];
      if (scaled(1, turn % 5 == 0 ? 1 : 0) == 0) continue;
      verify(
          ProductSpec{.type = type, .weights = {.format = format, .n = 21}, .m = m, .bias = true});
    }
  }
}

TEST(matmul_quantized, EveryFormatOverExperts) {
  for (const std::string_view format : kWeightFormats) {
    verify(ProductSpec{
        .weights = {.format = format, .n = 9, .experts = 3}, .m = 5, .picks = 2, .bias = true});
  }
}

TEST(matmul_quantized, ExpertsThatGetEveryRowOrNone) {
  for (const double expert : {-1, 0, 2}) {
    for (const int64_t m : {1, 17, 130}) {
      verify(ProductSpec{.weights = {.n = 5, .k = 32, .experts = 3},
                         .m = m,
                         .picks = 2,
                         .bias = true,
                         .expert = [=](int64_t) { return expert; }});
    }
  }
}

TEST(matmul_quantized, EachExpertHasItsOwnOrderOfColumns) {
  for (const int64_t m : {1, 9}) {
    verify(ProductSpec{.weights = {.format = "gptq", .k = 96, .experts = 4, .group_index = true},
                       .m = m,
                       .picks = 3});
  }
}

TEST(matmul_quantized, LongRowsAreSummedInF32) {
  verify(ProductSpec{.weights = {.format = "q4_k", .n = 17, .k = scaled(16384, 4096)}, .m = 2});
}

TEST(matmul_quantized, TinyAndHugeInputs) {
  for (const int exponent : {-100, 100}) {
    verify(ProductSpec{.weights = {.format = "q4_1"}, .m = 2, .x = [=](int64_t i) {
                         return std::ldexp(std::sin(i), exponent);
                       }});
  }
}

TEST(matmul_quantized, EmptyTensors) {
  for (const std::string_view format : {"dense", "q4_k", "awq"}) {
    verify(ProductSpec{.weights = {.format = format, .k = 0}, .m = 3, .bias = true});
    verify(ProductSpec{.weights = {.format = format, .n = 0}, .m = 3});
    verify(ProductSpec{.weights = {.format = format, .experts = 2}, .m = 0});
    verify(ProductSpec{.weights = {.format = format, .experts = 2}, .m = 2, .picks = 0});
  }
}

TEST(quantize, RandomCalls) { verify_draws(draw_encoding); }

TEST(quantize, TiesZerosAndWhatIsNotFinite) {
  // A row for each, with one special value among multiples of a quarter.
  const std::vector<double> special = {7, 7.5, NAN, HUGE_VAL, -HUGE_VAL, 1e6, 0x1p-140};
  const auto x = [&](int64_t i) {
    if (i / 32 >= std::ssize(special) - 1) return i / 32 == 6 && i % 2 == 0 ? special.back() : 0;
    return i % 32 == 9 ? special[i / 32] : static_cast<double>(i % 32 - 14) / 4;
  };
  for (const std::string_view format : {"mxfp4", "pack_quantized"}) {
    for (const bool symmetric : {false, true}) {
      verify(EncodeSpec{.weights = {.format = format, .n = 8, .k = 32, .symmetric = symmetric},
                        .x = x});
    }
  }
}

}  // namespace
}  // namespace rocd::suite
