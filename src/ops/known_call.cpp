#include "ops/known_call.hpp"

#include <algorithm>
#include <cmath>

#include "support/text.hpp"

#include "common/arithmetic.hpp"

namespace rocd::impl {

Problem KnownCall::sample(rocd_device device) const {
  constexpr uintptr_t kAlignedAddress = 4096;
  return problem(reinterpret_cast<char*>(kAlignedAddress), device);
}

std::optional<std::string> KnownCall::fault_in(const std::vector<unsigned char>& result) const {
  for (const Expected& output : outputs) {
    for (std::size_t i = 0; i < output.values.size(); ++i) {
      const double got = decode(&result[output.offset + i * output.type.bytes()], output.type);
      if (std::abs(got - output.values[i]) <= output.tolerance) continue;
      return text("{}[{}] is {:.6g}, but should be {:.6g}{}", output.name, i, got, output.values[i],
                  result == memory ? "; nothing was written" : "");
    }
  }
  return std::nullopt;
}

namespace known {

Builder::Builder(rocd_type type)
    : dtype(kDataTypes[type].dtype), tolerance(kDataTypes[type].tolerance) {}

int Builder::next(int limit) {
  state_ = state_ * 6364136223846793005 + 1442695040888963407;
  return static_cast<int>((state_ >> 33) % limit);
}

Values Builder::random(int64_t count) {
  Values values(count);
  for (double& value : values) value = (next(17) - 8) / 4.0;
  return values;
}

Placed Builder::input(const Values& values, rocd_dtype type, const Dims& shape) {
  const Placed placed = reserve(values.size(), type, shape);
  const DataType& row = data_type(type);
  for (std::size_t i = 0; i < values.size(); ++i) {
    encode(values[i], row, &call_.memory[placed.offset + i * row.bytes()]);
  }
  return placed;
}

Placed Builder::output(const char* name, Values values, rocd_dtype type, const Dims& shape,
                       double bound) {
  const Placed placed = reserve(values.size(), type, shape);
  expect(name, placed, std::move(values), bound);
  return placed;
}

void Builder::expect(const char* name, const Placed& placed, Values values, double bound) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  call_.outputs.push_back(
      {name, placed.offset, data_type(placed.dtype), std::move(values), bound * largest});
}

Placed Builder::reserve(std::size_t count, rocd_dtype type, const Dims& shape) {
  const std::size_t offset = call_.memory.size();
  call_.memory.resize(offset + round_up(static_cast<int64_t>(count * type.bits / 8), 256), 0xff);
  return {offset, type, shape};
}

Values multiply(const Values& a, const Values& b, int64_t m, int64_t n, int64_t k) {
  Values out(a.size() / k * n);
  for (int64_t at = 0; at < std::ssize(out); ++at) {
    const int64_t row = at / n;
    const int64_t column = row / m * n + at % n;
    for (int64_t i = 0; i < k; ++i) out[at] += a[row * k + i] * b[column * k + i];
  }
  return out;
}

void scale_and_add(Values& out, double alpha, double beta, const Values& c, int64_t run) {
  for (std::size_t i = 0; i < out.size(); ++i) {
    out[i] = alpha * out[i] + beta * c[i / run % c.size()];
  }
}

}  // namespace known
}  // namespace rocd::impl
