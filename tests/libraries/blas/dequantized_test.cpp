// A quantized product as the vendor's GEMM with pieces of W, which our kernel decodes.
#include <numeric>

#include "libraries/blas/vendor_machine.hpp"

namespace rocd {
namespace {

using testing::HasSubstr;

/// FP8 ones, whose row n has the scale n + 1.
class DequantizedProduct : public VendorMachine {
 protected:
  ImportedWeights ramp(int64_t n, int64_t k) {
    std::vector<float> ramp(n);
    std::iota(ramp.begin(), ramp.end(), 1.0f);
    const Buffer scales = upload(ramp), row = upload(std::vector<uint8_t>(k, 0x38));
    const Tensor codes = Tensor(row.data(), u8, {n, k}, device).with_strides({0, 1});
    ImportedWeights weights(context,
                            {.format = ROCD_WEIGHTS_FP8,
                             .n = n,
                             .k = k,
                             .codes = codes,
                             .scales = scales.view(f32, {n, 1})},
                            {.stream = stream.get()});
    stream.synchronize();
    return weights;
  }

  CallOptions rocblas{.stream = stream.get(), .provider = "rocblas"};
};

TEST_F(DequantizedProduct, ComesFirstOnlyWithManyRows) {
  const ImportedWeights weights = ramp(16, 32);
  const auto explained = [&](int64_t m) {
    return context.explain(MatmulQuantized{.x = Tensor(nullptr, f32, {m, 32}, device),
                                           .weights = weights.weights(),
                                           .out = Tensor(nullptr, f32, {m, 16}, device)});
  };
  EXPECT_THAT(explained(256), testing::ContainsRegex(R"("chosen": *\{[^}]*"rocblas")"));
  EXPECT_THAT(explained(255), testing::ContainsRegex(R"("chosen": *\{[^}]*"builtin-gpu")"));
  EXPECT_THAT(explained(255), HasSubstr("with under 256 rows"));
}

TEST_F(DequantizedProduct, ALargeMatrixIsNeverDenseAtOnce) {
  constexpr int64_t kN = 260, kK = 1 << 16;
  const ImportedWeights weights = ramp(kN, kK);
  const Buffer x = upload(std::vector<float>(kK, 1.0f / kK));
  const Buffer bias = upload(std::vector<float>(kN, 0.5f)), out = upload(std::vector<float>(kN));
  const MatmulQuantized product{.x = x.view(f32, {kK}),
                                .weights = weights.weights(),
                                .bias = bias.view(f32, {kN}),
                                .out = out.view(f32, {kN})};
  EXPECT_LT(context.prepare(product, rocblas).workspace_bytes, kN * kK * sizeof(float));
  begin_capture();
  context.run(product, rocblas);
  ASSERT_EQ(HIP(hipGraphLaunch)(end_capture(), stream.get()), 0);
  std::vector<float> expected(kN);
  std::iota(expected.begin(), expected.end(), 1.5f);
  EXPECT_EQ(download<float>(out), expected);
}

}  // namespace
}  // namespace rocd
