// Where 16-bit integers would lose a product's result, floats take over.
#include <bit>

#include "kernels/cpu/cpu_kernels.hpp"

namespace rocd::suite {
namespace {

TEST_F(cpu_kernels, AnOutlierWhoseWeightIsZeroLeavesTheOtherValuesWhole) {
  constexpr int64_t kN = 20, kK = 64;
  const auto bits = [](float value) -> uint16_t { return std::bit_cast<uint32_t>(value) >> 16; };
  // Blocks of Q4_0 ones, but for a zero in the first column.
  std::vector<uint8_t> codes(kN * 36, 0x99);
  for (std::size_t block = 0; block < 2 * kN; ++block) {
    codes[18 * block] = 0;
    codes[18 * block + 1] = 0x3c;
    if (block % 2 == 0) codes[18 * block + 2] = 0x98;
  }
  const Weights weights{
      .format = ROCD_WEIGHTS_Q4_0, .n = kN, .k = kK, .codes = {codes.data(), u8, {kN, 36}}};

  for (const int64_t m : {1, 5, 40}) {
    std::vector<uint16_t> x(m * kK, bits(1)), out(m * kN);
    for (int64_t row = 0; row < m; row += 2)
      x[row * kK] = bits(0x1p60f / static_cast<float>(row + 1));
    Context().run(
        MatmulQuantized{
            .x = {x.data(), bf16, {m, kK}}, .weights = weights, .out = {out.data(), bf16, {m, kN}}},
        kBuiltin);
    EXPECT_EQ(out, std::vector(out.size(), bits(kK - 1))) << m << " rows";
  }
}

TEST_F(cpu_kernels, AMinimumThatCancelsItsCodesLeavesNothing) {
  constexpr int64_t kK = 1024;
  // Blocks of Q4_1 whose codes are 8, with the scale 0.3 and the minimum -8 times that.
  std::vector<uint16_t> codes(kK / 32 * 10, 0x8888), x(kK);
  for (std::size_t at = 0; at < codes.size(); at += 10) {
    codes[at] = 0x34cd;
    codes[at + 1] = 0xc0cd;
  }
  for (int64_t k = 0; k < kK; ++k) x[k] = 0x5800 + k * k * 37 % 1021;
  uint16_t out = 1;
  const Tensor bytes(codes.data(), u8, {1, kK / 32 * 20});
  Context().run(
      MatmulQuantized{.x = {x.data(), f16, {kK}},
                      .weights = {.format = ROCD_WEIGHTS_Q4_1, .n = 1, .k = kK, .codes = bytes},
                      .out = {&out, f16, {1}}},
      kBuiltin);
  EXPECT_EQ(out, 0);
}

}  // namespace
}  // namespace rocd::suite
