// Checkpoints that do not hold together are refused, and imported weights stay small.
#include "system/api/validation.hpp"

namespace rocd {
namespace {

class WeightsValidation : public Validation {
 protected:
  Weights q4_0() {
    return {.format = ROCD_WEIGHTS_Q4_0, .n = 4, .k = 64, .codes = tensor(u8, {4, 36})};
  }

  Weights gptq() {
    return {.format = ROCD_WEIGHTS_GPTQ,
            .n = 8,
            .k = 32,
            .group_size = 16,
            .codes = tensor(i32, {4, 8}),
            .scales = tensor(f16, {2, 8}),
            .zeros = tensor(i32, {2, 1})};
  }

  /// Half of the columns in each group, but for the last.
  Tensor group_index(int32_t last) {
    std::vector<int32_t> groups(32);
    for (int k = 0; k < 31; ++k) groups[k] = k % 2;
    groups.back() = last;
    return integers(groups);
  }
};

TEST_F(WeightsValidation, Blocks) {
  expect_refusals(
      Dequantize{q4_0(), tensor(f32, {4, 64})},
      {{"format is 99; it must be a ROCD_WEIGHTS_* value, from 1 to 20",
        SPOIL(call.weights.format = 99)},
       {"codes has shape (4, 35); for q4_0 it must be (N, bytes of a row) = (4, 36)",
        SPOIL(call.weights.codes = tensor(u8, {4, 35}))},
       {"codes has type i32; it must be u8", SPOIL(call.weights.codes = tensor(i32, {4, 36}))},
       {"K is 64, which is not a multiple of q4_k's block of 256",
        SPOIL(call.weights.format = ROCD_WEIGHTS_Q4_K)},
       {"group_size is 64, but q4_0 has groups of 32", SPOIL(call.weights.group_size = 64)},
       {"group_rows is 2", SPOIL(call.weights.group_rows = 2)},
       {"the weights' n is -4", SPOIL(call.weights.n = -4)},
       {"scales is given, but q4_0 has none", SPOIL(call.weights.scales = tensor(f16, {4, 2}))},
       {"out has 4 rows from first_row 1, but the weights have 4", SPOIL(call.first_row = 1)},
       {"out has shape (4, 32)", SPOIL(call.out = tensor(f32, {4, 32}))}});
}

TEST_F(WeightsValidation, Groups) {
  Weights weights = gptq();
  weights.group_index = group_index(1);
  expect_refusals(
      ImportWeights{weights, tensor(u8, {static_cast<int64_t>(imported_size(weights).bytes)})},
      {{"zeros is NULL", SPOIL(call.weights.zeros = {})},
       {"scales has shape (8, 2); for gptq it must be (groups, N) = (2, 8)",
        SPOIL(call.weights.scales = tensor(f16, {8, 2}))},
       {"scales has type u8", SPOIL(call.weights.scales = tensor(u8, {2, 8}))},
       {"group_size is 24; it must be a multiple of 16, or all of K = 32",
        SPOIL(call.weights.group_size = 24)},
       {"group_index[31] is 2, but there are 2 groups",
        SPOIL(call.weights.group_index = group_index(2))},
       {"group_index[31] is -1", SPOIL(call.weights.group_index = group_index(-1))},
       {"group_index gives group 0 17 columns; it must have 16",
        SPOIL(call.weights.group_index = group_index(0))},
       {"out has 100 elements", SPOIL(call.out = tensor(u8, {100}))}});
}

TEST_F(WeightsValidation, ImportedWeights) {
  Weights weights = q4_0();
  const ImportedSize size = imported_size(weights);
  weights.imported = tensor(u8, {static_cast<int64_t>(size.bytes)});
  weights.layout = size.layout;
  expect_refusals(
      MatmulQuantized{.x = tensor(f16, {3, 64}), .weights = weights, .out = tensor(f16, {3, 4})},
      {{"layout is 0, which rocd_imported_size does not give for q4_0",
        SPOIL(call.weights.layout = 0)},
       {"does not give for iq4_nl", SPOIL(call.weights.format = ROCD_WEIGHTS_IQ4_NL)},
       {"imported has 640 elements", SPOIL(call.weights.n = 17)},
       {"x has 32 columns, but the weights have K = 64", SPOIL(call.x = tensor(f16, {3, 32}))},
       {"out has type f32", SPOIL(call.out = tensor(f32, {3, 4}))},
       {"bias has shape (5)", SPOIL(call.bias = tensor(f16, {5}))},
       {"experts is given, but the weights' expert_count is 0",
        SPOIL(call.experts = integers({0, 0, 0}, {3, 1}))}});
}

TEST_F(WeightsValidation, ImportedWeightsKeepTheirGroupSize) {
  Weights weights = gptq();
  const ImportedSize size = imported_size(weights);
  weights.imported = tensor(u8, {static_cast<int64_t>(size.bytes)});
  weights.layout = size.layout;
  expect_refusals(Dequantize{weights, tensor(f32, {8, 32})},
                  {{"does not give for gptq in groups of 32", SPOIL(call.weights.group_size = 0)}});
}

TEST_F(WeightsValidation, Experts) {
  expect_refusals(
      MatmulQuantized{
          .x = tensor(f32, {2, 8}),
          .weights = {.expert_count = 3, .n = 4, .k = 8, .codes = tensor(f16, {3, 4, 8})},
          .experts = integers({0, -1, 2, 2}, {2, 2}),
          .out = tensor(f32, {2, 2, 4})},
      {{"experts[1, 0] is 3; it must be from -1 to 2",
        SPOIL(call.experts = integers({0, 1, 3, 2}, {2, 2}))},
       {"experts[0, 1] is -2", SPOIL(call.experts = integers({0, -2, 1, 2}, {2, 2}))},
       {"experts is NULL", SPOIL(call.experts = {})},
       {"codes has shape (4, 8)", SPOIL(call.weights.codes = tensor(f16, {4, 8}))},
       {"bias has shape (4)", SPOIL(call.bias = tensor(f32, {4}))},
       {"x has shape (2, 3, 8)", SPOIL(call.x = tensor(f32, {2, 3, 8}))}});
}

TEST_F(WeightsValidation, Quantizing) {
  const Weights mxfp4{.format = ROCD_WEIGHTS_MXFP4,
                      .n = 4,
                      .k = 64,
                      .codes = tensor(u8, {4, 2, 16}),
                      .scales = tensor(e8m0, {4, 2})};
  expect_refusals(
      Quantize{tensor(f32, {4, 64}), mxfp4},
      {{"format is q4_0; quantize writes mxfp4 and pack_quantized", SPOIL(call.out = q4_0())},
       {"scales has type f16", SPOIL(call.out.scales = tensor(f16, {4, 2}))},
       {"x has shape (64, 4)", SPOIL(call.x = tensor(f32, {64, 4}))}});
}

TEST_F(WeightsValidation, ImportingAddsLittleAndAProductNeedsNoDenseCopy) {
  constexpr int64_t kN = 2880, kK = 4096;
  const auto blocks = [&](rocd_weight_format format, int64_t columns, int64_t bytes) {
    return Weights{.format = format, .codes = tensor(u8, {kN, kK / columns * bytes})};
  };
  const auto groups = [&](rocd_weight_format format, int64_t size, const Dims& codes) {
    return Weights{.format = format,
                   .group_size = size,
                   .codes = tensor(i32, codes),
                   .scales = tensor(f16, {kK / size, kN}),
                   .zeros = tensor(i32, {kK / size, kN / 8})};
  };
  for (Weights weights :
       {blocks(ROCD_WEIGHTS_Q4_0, 32, 18), blocks(ROCD_WEIGHTS_Q4_1, 32, 20),
        blocks(ROCD_WEIGHTS_Q4_K, 256, 144), blocks(ROCD_WEIGHTS_IQ4_NL, 32, 18),
        blocks(ROCD_WEIGHTS_IQ4_XS, 256, 136), blocks(ROCD_WEIGHTS_GGUF_MXFP4, 32, 17),
        groups(ROCD_WEIGHTS_AWQ, 128, {kK, kN / 8}), groups(ROCD_WEIGHTS_GPTQ, 32, {kK / 8, kN})}) {
    weights.n = kN;
    weights.k = kK;
    uint64_t stored = 0;
    for (const Tensor& part : {weights.codes, weights.scales, weights.zeros}) {
      if (part) stored += part.c().shape[0] * part.c().shape[1] * part.c().dtype.bits / 8;
    }
    const ImportedSize size = imported_size(weights);
    EXPECT_LE(size.bytes, stored * 104 / 100) << weights.format;

    const auto absent = [](rocd_dtype type, const Dims& shape) {
      return Tensor(nullptr, type, shape);
    };
    weights.imported = absent(u8, {static_cast<int64_t>(size.bytes)});
    weights.layout = size.layout;
    const MatmulQuantized product{
        .x = absent(bf16, {64, kK}), .weights = weights, .out = absent(bf16, {64, kN})};
    EXPECT_LT(Context({.num_threads = 2}).prepare(product).workspace_bytes, stored / 2)
        << weights.format;
  }
}

}  // namespace
}  // namespace rocd
