// One call, with its data and the results that it should give.
#pragma once

#include <deque>
#include <string>
#include <utility>
#include <variant>

#include "kernels/operations/operand.hpp"

namespace rocd::suite {

using Operation =
    std::variant<Attention, Gemm, Quantize4bit, Dequantize4bit, Matmul4bit, AttentionBackward,
                 ImportWeights, Dequantize, MatmulQuantized, Quantize>;

/// By index in Operation.
inline constexpr const char* kOperationNames[] = {
    "attention_forward",  "gemm",           "quantize_4bit", "dequantize_4bit",  "matmul_4bit",
    "attention_backward", "import_weights", "dequantize",    "matmul_quantized", "quantize"};

class Trial {
 public:
  explicit Trial(uint64_t seed) : random_(seed), seed_(seed) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  virtual ~Trial() = default;

  /// Over the operands as they are now placed.
  [[nodiscard]] virtual Operation operation() const = 0;

  /// Asks the provider that `options` pin for whatever the results depend on: its dropout mask.
  /// Comes before the operands are placed. Throws what the provider does.
  virtual void meet(const Context&, rocd_device, const CallOptions& /*options*/) {}

  /// The reference is slow, so it runs once, and only if some provider serves the call.
  void require_results() {
    if (!std::exchange(has_results_, true)) work_out_results();
  }

  /// In place of the reference's results, for a trial with one output.
  void expect_exactly(Operand& output, const std::vector<double>& values) {
    output.expected = {values, std::vector<double>(values.size())};
    has_results_ = true;
  }

  [[nodiscard]] std::string description() const;
  [[nodiscard]] uint64_t seed() const { return seed_; }
  [[nodiscard]] bool has_output() const { return has_output_; }

  std::deque<Operand> operands;

 protected:
  /// Fills in each output's expectation.
  virtual void work_out_results() = 0;

  void forget_results() { has_results_ = false; }

  /// Random values of variance 1.
  Operand* input(const char* name, Type type, const Shape& shape, Layout layout);
  Operand* input(const char* name, Type type, const Shape& shape, Layout layout,
                 const std::function<double(int64_t)>& value);
  Operand* output(const char* name, Type type, const Shape& shape, Layout layout);

  Random random_;
  std::string options_;  ///< For the description: whatever the operands do not show.

 private:
  uint64_t seed_;
  bool has_output_ = false;
  bool has_results_ = false;
};

/// What rounding alone may cost: a unit in the last place of the type, and f32's or f64's drift
/// over a sum of `terms`. `typical` stands in where a few results happen to cancel to nearly 0.
struct Rounding {
  Type type;
  int64_t terms;
  double typical;
};

/// Allows twice the largest error of `plain`, plus rounding.
Expectation within_earned_bound(std::vector<double> exact, const std::vector<double>& plain,
                                const Rounding& rounding);

}  // namespace rocd::suite
