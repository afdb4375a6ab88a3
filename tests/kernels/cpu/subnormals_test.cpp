// AVX512-BF16 takes subnormals for zero. Scaling operands by powers of two must scale the results.
#include <cmath>

#include "kernels/cpu/cpu_kernels.hpp"
#include "kernels/operations/attention_trial.hpp"
#include "kernels/operations/four_bit_trial.hpp"
#include "kernels/operations/gemm_trial.hpp"
#include "kernels/operations/weights_trial.hpp"

namespace rocd::suite {
namespace {

// Makes every value below 1 subnormal, and leaves room for the large operand's sums.
constexpr int kTiny = -126, kHuge = 100;
// Normal operands, whose products are not.
constexpr int kSmall = -63;

using Positions = std::function<bool(int64_t)>;

struct Scaling {
  std::string operand;
  int exponent;
  Positions at = [](int64_t) { return true; };
};

Positions last_row(int64_t rows, int64_t columns) {
  return [=](int64_t i) { return i / columns == rows - 1; };
}

Positions last_column(int64_t columns) {
  return [=](int64_t i) { return i % columns == columns - 1; };
}

class cpu_subnormals : public cpu_kernels {
 protected:
  template <class Spec>
  void expect_scaled(const Spec& spec, const std::vector<Scaling>& inputs,
                     const std::vector<Scaling>& outputs) {
    const auto trial = make_trial(spec, 1);
    // Sixteenths below 1, which subnormals hold exactly.
    for (const Scaling& each : inputs) {
      change(operand_of(*trial, each.operand), [](int64_t, double value) {
        return std::clamp(std::round(value * 8), -15.0, 15.0) / 16;
      });
    }
    trial->require_results();
    for (const Scaling& each : inputs) {
      change(operand_of(*trial, each.operand), [&](int64_t i, double value) {
        return each.at(i) ? std::ldexp(value, each.exponent) : value;
      });
    }
    for (const Scaling& each : outputs) {
      Expectation& expected = operand_of(*trial, each.operand).expected;
      for (int64_t i = 0; i < std::ssize(expected.values); ++i) {
        if (!each.at(i)) continue;
        expected.values[i] = std::ldexp(expected.values[i], each.exponent);
        // With the spacing of bf16's subnormals.
        expected.bounds[i] = std::ldexp(expected.bounds[i], each.exponent) + 0x1p-133;
      }
    }
    SCOPED_TRACE(inputs[0].operand + " times 2^" + std::to_string(inputs[0].exponent));
    expect_right(*trial);
  }

 private:
  static void change(Operand& operand, const std::function<double(int64_t, double)>& changed) {
    const std::vector<double> values = operand.values();
    operand.fill([&](int64_t i) { return changed(i, values[i]); });
  }
};

TEST_F(cpu_subnormals, Gemm) {
  constexpr int64_t n = 67;
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    for (const auto& [m, k] : {std::pair<int64_t, int64_t>{9, 70}, {72, 70}, {72, 71}}) {
      const GemmSpec spec{.type = Type::bf16, .m = m, .n = n, .k = k, .layout_b = layout};
      expect_scaled(spec, {{"a", kTiny, last_row(m, k)}}, {{"out", kTiny, last_row(m, n)}});
      expect_scaled(spec, {{"b", kTiny, last_column(n)}}, {{"out", kTiny, last_column(n)}});
      expect_scaled(spec, {{"a", kSmall}, {"b", kSmall}}, {{"out", 2 * kSmall}});
    }
  }
}

TEST_F(cpu_subnormals, Matmul4bit) {
  constexpr int64_t n = 27, k = 192;
  for (const int64_t m : {3, 7, 70}) {
    const Matmul4bitSpec spec{.type = Type::bf16, .rows = {m}, .n = n, .k = k};
    expect_scaled(spec, {{"x", kTiny, last_row(m, k)}}, {{"out", kTiny, last_row(m, n)}});
    expect_scaled(spec, {{"absmax", kTiny, last_row(n, k / 64)}, {"x", kHuge}},
                  {{"out", kHuge}, {"out", kTiny, last_column(n)}});
    expect_scaled(spec, {{"x", kSmall}, {"absmax", kSmall}}, {{"out", 2 * kSmall}});
  }
}

TEST_F(cpu_subnormals, MatmulQuantized) {
  constexpr int64_t n = 19, k = 256;
  for (const int64_t m : {7, 70}) {
    for (const std::string_view format : {"fp8", "q4_0", "dense"}) {
      expect_scaled(ProductSpec{.weights = {.format = format, .n = n, .k = k}, .m = m},
                    {{"x", kTiny, last_row(m, k)}}, {{"out", kTiny, last_row(m, n)}});
    }
    const CheckpointSpec as_stored{
        .format = "dense", .n = n, .stored = Type::bf16, .imported = false};
    expect_scaled(ProductSpec{.weights = as_stored, .m = m}, {{"codes", kTiny, last_row(n, k)}},
                  {{"out", kTiny, last_column(n)}});
  }
}

TEST_F(cpu_subnormals, Attention) {
  for (const int64_t queries : {4, 70}) {
    AttentionSpec spec{.type = Type::bf16, .seq_q = queries, .seq_k = 100, .dim = 24, .scale = 1};
    expect_scaled(spec, {{"v", kTiny}}, {{"out", kTiny}});
    expect_scaled(spec, {{"q", kTiny}, {"k", -kTiny}}, {});
    expect_scaled(spec, {{"k", kTiny}, {"q", -kTiny}}, {});
    spec.backward = true;
    expect_scaled(spec, {{"dout", kTiny}}, {{"dq", kTiny}, {"dk", kTiny}, {"dv", kTiny}});
  }
}

}  // namespace
}  // namespace rocd::suite
