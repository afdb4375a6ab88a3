// Where 16-bit integers would lose a product's result, floats take over.
#include <bit>
#include <cmath>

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
    for (int64_t row = 0; row < m; row += 2) x[row * kK] = bits(std::ldexp(1.0f, 60 - row));
    Context().run(
        MatmulQuantized{
            .x = {x.data(), bf16, {m, kK}}, .weights = weights, .out = {out.data(), bf16, {m, kN}}},
        kBuiltin);
    EXPECT_EQ(out, std::vector(out.size(), bits(kK - 1))) << m << " rows";
  }
}

}  // namespace
}  // namespace rocd::suite
