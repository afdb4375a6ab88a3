#include <algorithm>
#include <cmath>
#include <vector>

#include "framework/reference/arithmetic.hpp"
#include "framework/reference/reference.hpp"

namespace rocd::reference {
namespace {

/// A code, its value, and the threshold past which the next row's code is chosen. The figures are
/// float literals because rounding them through a double moves some by one place.
struct Level {
  uint8_t code;
  float value;
  float limit;
};

constexpr Level kNf4[] = {
    {0, -1.0F, -0.8480964004993439F},
    {1, -0.6961928009986877F, -0.6106329262256622F},
    {2, -0.5250730514526367F, -0.4599952697753906F},
    {3, -0.39491748809814453F, -0.33967943489551544F},
    {4, -0.28444138169288635F, -0.23460740596055984F},
    {5, -0.18477343022823334F, -0.13791173323988914F},
    {6, -0.09105003625154495F, -0.045525018125772476F},
    {7, 0.0F, 0.03979014977812767F},
    {8, 0.07958029955625534F, 0.1202552504837513F},
    {9, 0.16093020141124725F, 0.2035212516784668F},
    {10, 0.24611230194568634F, 0.2920137718319893F},
    {11, 0.33791524171829224F, 0.3893125355243683F},
    {12, 0.44070982933044434F, 0.5016634166240692F},
    {13, 0.5626170039176941F, 0.6427869200706482F},
    {14, 0.7229568362236023F, 0.8614784181118011F},
    {15, 1.0F, INFINITY},
};

constexpr uint8_t kFp4Sign = 8;
constexpr Level kFp4Magnitudes[] = {
    {0, 0.0F, 0.00260417F},    {1, 1.0F / 192, 0.0859375F}, {6, 1.0F / 6, 0.20833333F},
    {7, 0.25F, 0.29166667F},   {4, 1.0F / 3, 0.4166667F},   {5, 0.5F, 0.583333F},
    {2, 2.0F / 3, 0.8333333F}, {3, 1.0F, INFINITY},
};

/// NaN passes no threshold.
uint8_t code_in(const Level* level, float value) {
  while (value > level->limit) ++level;
  return level->code;
}

float scale_of(const Quantized& weights, int64_t block) {
  const auto stored = static_cast<float>(weights.absmax.get(block));
  if (!weights.nested_map) return stored;
  const auto mapped = static_cast<float>(weights.nested_map.get(static_cast<int64_t>(stored)));
  const auto outer =
      static_cast<float>(weights.nested_absmax.get(block / weights.nested_blocksize));
  return mapped * outer + weights.nested_offset;
}

}  // namespace

uint8_t encode(Format format, float value) {
  if (format == Format::nf4) return code_in(kNf4, value);
  return code_in(kFp4Magnitudes, std::abs(value)) | (value < 0 ? kFp4Sign : 0);
}

float decode(Format format, uint8_t code) {
  if (format == Format::nf4) return kNf4[code].value;
  const float magnitude = std::ranges::find(kFp4Magnitudes, code % kFp4Sign, &Level::code)->value;
  return code < kFp4Sign ? magnitude : -magnitude;
}

std::vector<float> thresholds(Format format) {
  std::vector<float> result;
  if (format == Format::nf4) {
    for (const Level& level : kNf4) result.push_back(level.limit);
  } else {
    for (const Level& level : kFp4Magnitudes)
      result.insert(result.end(), {level.limit, -level.limit});
  }
  std::erase_if(result, [](float limit) { return std::isinf(limit); });
  return result;
}

float Quantized::value(int64_t index) const {
  const auto byte = static_cast<uint8_t>(packed.get(index / 2));
  return decode(format, index % 2 == 0 ? byte >> 4 : byte & 15) *
         scale_of(*this, index / blocksize);
}

void quantize(const View& values, const Quantized& out) {
  const auto value = [&](int64_t i) { return static_cast<float>(values.get(i)); };
  for (int64_t first = 0; first < out.count; first += out.blocksize) {
    const int64_t end = std::min(first + out.blocksize, out.count);
    float absmax = 0;
    for (int64_t i = first; i < end; ++i) {
      absmax = std::isfinite(value(i)) ? std::max(absmax, std::abs(value(i))) : INFINITY;
    }
    out.absmax.set({first / out.blocksize}, std::isinf(absmax) ? NAN : absmax);
    // As if floats had no least exponent.
    const int shift = std::fpclassify(absmax) == FP_SUBNORMAL ? -std::ilogb(absmax) : 0;
    const float inverse = absmax == 0 ? 0 : 1 / std::ldexp(absmax, shift);
    const auto code = [&](int64_t i) {
      return encode(out.format, std::ldexp(value(i), shift) * inverse);
    };
    for (int64_t i = first; i < end; i += 2) {
      out.packed.set({i / 2}, code(i) << 4 | (i + 1 < end ? code(i + 1) : encode(out.format, 0)));
    }
  }
}

void dequantize(const Quantized& weights, const View& values) {
  for (int64_t i = 0; i < weights.count; ++i) values.set({i}, weights.value(i));
}

void matmul_4bit(const Matmul4bit& problem, Type arithmetic) {
  const int64_t k = problem.k;
  std::vector<double> x(problem.m * k);
  for (int64_t i = 0; i < problem.m * k; ++i) x[i] = problem.x.get(i / k, i % k);
  std::vector<double> row(k);
  for (int64_t j = 0; j < problem.n; ++j) {
    for (int64_t l = 0; l < k; ++l) row[l] = rounded(arithmetic, problem.weights.value(j * k + l));
    const double bias = problem.bias ? problem.bias.get(j) : 0;
    for (int64_t i = 0; i < problem.m; ++i) {
      const double product = dot(arithmetic, x.data() + i * k, row.data(), k);
      problem.out.set({i, j}, rounded(arithmetic, product + bias));
    }
  }
}

}  // namespace rocd::reference
