#include "kernels/operations/trial.hpp"

#include <algorithm>
#include <cmath>

#include "support/text.hpp"

namespace rocd::suite {

std::string Trial::description() const {
  std::string result = impl::text("seed {}, {}", seed_, options_);
  for (const Operand& operand : operands) result += "\n  " + operand.description();
  return result;
}

Operand* Trial::input(const char* name, Type type, const Shape& shape, Layout layout) {
  return input(name, type, shape, layout, [&](int64_t) { return random_.value(); });
}

Operand* Trial::input(const char* name, Type type, const Shape& shape, Layout layout,
                      const std::function<double(int64_t)>& value) {
  Operand& operand = operands.emplace_back(name, Role::input, type, shape, layout, random_);
  operand.fill(value);
  return &operand;
}

Operand* Trial::output(const char* name, Type type, const Shape& shape, Layout layout) {
  Operand& operand = operands.emplace_back(name, Role::output, type, shape, layout, random_);
  has_output_ |= operand.count() > 0;
  return &operand;
}

Expectation within_earned_bound(std::vector<double> exact, const std::vector<double>& plain,
                                const Rounding& rounding) {
  double plain_error = 0;
  double largest = rounding.typical;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (std::isinf(exact[i])) continue;
    if (!std::isfinite(plain[i])) throw std::logic_error("a trial's plain result is not finite");
    plain_error = std::max(plain_error, std::abs(plain[i] - exact[i]));
    largest = std::max(largest, std::abs(exact[i]));
  }
  const Type accumulator = rounding.type == Type::f64 ? Type::f64 : Type::f32;
  const double drift = epsilon(accumulator) * (4 + std::sqrt(static_cast<double>(rounding.terms)));
  const double bound = 2 * plain_error + (epsilon(rounding.type) + drift) * largest;
  return {std::move(exact), std::vector<double>(plain.size(), bound)};
}

}  // namespace rocd::suite
