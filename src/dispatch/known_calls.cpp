#include "dispatch/known_calls.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "common/codebooks.hpp"
#include "ops/call.hpp"
#include "support/text.hpp"

namespace rocd::impl {
namespace {

using Values = std::vector<double>;

/// Relative to the largest expected value. These catch a broken library, not a slightly loose one.
constexpr double kTolerances[] = {1e-12, 1e-4, 4e-3, 2e-2};

/// Truncates. Values that are stored are exact, or far from any threshold, and never subnormal.
uint64_t encode(double value, rocd_dtype dtype) {
  if (dtype.code == ROCD_CODE_UINT) return static_cast<uint64_t>(value);
  if (dtype.bits == 64) return std::bit_cast<uint64_t>(value);
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (dtype.bits == 32) return bits;
  if (dtype.code == ROCD_CODE_BFLOAT) return bits >> 16;
  const uint32_t sign = bits >> 16 & 0x8000;
  return value == 0 ? sign : sign | (((bits & 0x7fffffff) >> 13) - (112 << 10));
}

double decode(const unsigned char* element, rocd_dtype dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, dtype.bits / 8);
  if (dtype.code == ROCD_CODE_UINT) return static_cast<double>(bits);
  if (dtype.bits == 64) return std::bit_cast<double>(bits);
  if (dtype.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (dtype.code == ROCD_CODE_BFLOAT)
    return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  const int exponent = static_cast<int>(bits >> 10 & 31);
  if (exponent == 31) return NAN;
  const auto significand = static_cast<double>((bits & 1023) | (exponent != 0 ? 1024 : 0));
  return std::ldexp((bits & 0x8000) != 0 ? -significand : significand, std::max(exponent, 1) - 25);
}

/// A tensor's place in the block.
struct Placed {
  std::size_t offset = 0;
  rocd_dtype dtype{};
  Dims shape;
};

/// Turns places into tensors, for a block at a given address.
struct Block {
  char* memory;
  rocd_device device;

  Tensor operator()(const Placed& placed) const {
    if (placed.dtype.bits == 0) return {};
    return {memory + placed.offset, placed.dtype, placed.shape, device};
  }
};

class Builder {
 public:
  explicit Builder(rocd_type type) : dtype(kDtypes[type]), tolerance(kTolerances[type]) {}

  const rocd_dtype dtype;
  const double tolerance;

  int next(int limit) {
    state_ = state_ * 6364136223846793005 + 1442695040888963407;
    return static_cast<int>((state_ >> 33) % limit);
  }

  /// Quarters from -2 to 2, which every type holds exactly.
  Values random(int64_t count) {
    Values values(count);
    for (double& value : values) value = (next(17) - 8) / 4.0;
    return values;
  }

  Placed input(const Values& values, rocd_dtype type, const Dims& shape) {
    const Placed placed = reserve(values.size(), type, shape);
    const std::size_t bytes = type.bits / 8;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const uint64_t bits = encode(values[i], type);
      std::memcpy(&call_.memory[placed.offset + i * bytes], &bits, bytes);
    }
    return placed;
  }

  Placed output(const char* name, Values values, rocd_dtype type, const Dims& shape, double bound) {
    const Placed placed = reserve(values.size(), type, shape);
    expect(name, placed, std::move(values), bound);
    return placed;
  }

  void expect(const char* name, const Placed& placed, Values values, double bound) {
    double largest = 0;
    for (const double value : values) largest = std::max(largest, std::abs(value));
    call_.outputs.push_back(
        {name, placed.offset, placed.dtype, std::move(values), bound * largest});
  }

  /// `describe` takes a Block and returns the C++ layer's arguments for `op`.
  template <class Describe>
  KnownCall finish(rocd_op op, Describe describe) {
    call_.problem = [op, describe](char* memory, rocd_device device) {
      const auto operation = describe(Block{memory, device});
      detail::CCall structs({});
      const auto args = structs.args(operation);
      return Call(op, &args, Purpose::kPlan).problem;
    };
    return std::move(call_);
  }

 private:
  Placed reserve(std::size_t count, rocd_dtype type, const Dims& shape) {
    const std::size_t offset = call_.memory.size();
    call_.memory.resize(offset + (count * type.bits / 8 + 255) / 256 * 256, 0xff);
    return {offset, type, shape};
  }

  KnownCall call_;
  uint64_t state_ = 1;
};

struct AttentionShape {
  int64_t dim = 64, heads_k = 2;
  bool causal = false, windowed = false, bias = false, lse = false;
};

// The rows end inside a tile, where miscompiled masks have been seen to go wrong.
KnownCall attention(rocd_type type, const AttentionShape shape) {
  constexpr int64_t kHeads = 2, kRows = 48, kLeft = 5, kRight = 2;
  const int64_t dim = shape.dim;
  Builder builder(type);
  const Values q = builder.random(kHeads * kRows * dim);
  const Values k = builder.random(shape.heads_k * kRows * dim);
  const Values v = builder.random(shape.heads_k * kRows * dim);
  const Values bias = builder.random(kHeads * kRows * kRows);
  Values out(q.size());
  Values lse(kHeads * kRows);
  for (int64_t row = 0; row < kHeads * kRows; ++row) {
    const int64_t i = row % kRows;
    const int64_t keys = row / kRows / (kHeads / shape.heads_k) * kRows;
    const int64_t first = shape.windowed ? std::max<int64_t>(i - kLeft, 0) : 0;
    const int64_t last = shape.causal ? i : shape.windowed ? i + kRight : kRows;
    double total = 0;
    for (int64_t j = first; j <= std::min(last, kRows - 1); ++j) {
      double dot = 0;
      for (int64_t d = 0; d < dim; ++d) dot += q[row * dim + d] * k[(keys + j) * dim + d];
      const double weight =
          std::exp(dot / std::sqrt(dim) + (shape.bias ? bias[row * kRows + j] : 0));
      total += weight;
      for (int64_t d = 0; d < dim; ++d) out[row * dim + d] += weight * v[(keys + j) * dim + d];
    }
    for (int64_t d = 0; d < dim; ++d) out[row * dim + d] /= total;
    lse[row] = std::log(total);
  }

  const rocd_dtype dtype = builder.dtype;
  const Placed at_q = builder.input(q, dtype, {1, kHeads, kRows, dim});
  const Placed at_k = builder.input(k, dtype, {1, shape.heads_k, kRows, dim});
  const Placed at_v = builder.input(v, dtype, at_k.shape);
  const Placed at_out = builder.output("out", out, dtype, at_q.shape, builder.tolerance);
  Placed at_bias, at_lse;
  if (shape.bias) at_bias = builder.input(bias, dtype, {1, kHeads, kRows, kRows});
  if (shape.lse) at_lse = builder.output("lse", lse, f32, {1, kHeads, kRows}, builder.tolerance);
  return builder.finish(ROCD_OP_ATTENTION_FORWARD, [=](Block at) {
    Attention call{at(at_q), at(at_k), at(at_v), at(at_out), at(at_lse), at(at_bias)};
    if (shape.causal) call.causal = ROCD_CAUSAL_TOP_LEFT;
    if (shape.windowed) call.window_left = kLeft;
    if (shape.windowed) call.window_right = kRight;
    return call;
  });
}

/// a (batch, m, k) times the transpose of b (batch, n, k).
Values multiply(const Values& a, const Values& b, int64_t m, int64_t n, int64_t k) {
  Values out(a.size() / k * n);
  for (int64_t at = 0; at < std::ssize(out); ++at) {
    const int64_t row = at / n;
    const int64_t column = row / m * n + at % n;
    for (int64_t i = 0; i < k; ++i) out[at] += a[row * k + i] * b[column * k + i];
  }
  return out;
}

struct GemmShape {
  int64_t batch, m, n, k;
  double alpha = 1, beta = 0;
};

KnownCall gemm(rocd_type type, const GemmShape shape) {
  const auto [batch, m, n, k, alpha, beta] = shape;
  Builder builder(type);
  const Values a = builder.random(batch * m * k);
  const Values b = builder.random(batch * n * k);
  const Values c = builder.random(batch * m * n);
  Values out = multiply(a, b, m, n, k);
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = alpha * out[i] + beta * c[i];

  const Placed at_a = builder.input(a, builder.dtype, {batch, m, k});
  const Placed at_b = builder.input(b, builder.dtype, {batch, n, k});
  const Placed at_out = builder.input(c, builder.dtype, {batch, m, n});
  builder.expect("out", at_out, out, builder.tolerance);
  return builder.finish(ROCD_OP_GEMM, [=](Block at) {
    return Gemm{at(at_a), at(at_b).transposed(), at(at_out), at(at_out), shape.alpha, shape.beta};
  });
}

struct FourBitShape {
  rocd_format_4bit format;
  int64_t blocksize;
  int64_t rows;
};

KnownCall four_bit(rocd_op op, rocd_type type, const FourBitShape shape) {
  constexpr int64_t kN = 16, kK = 256, kCount = kN * kK;
  constexpr int kNegativeZero = 8;
  const bool nf4 = shape.format == ROCD_FORMAT_NF4;
  const float* table = nf4 ? codebooks::kNf4Values : codebooks::kFp4Values;
  Builder builder(type);
  Values weights(kCount), packed(kCount / 2), absmax(kCount / shape.blocksize);
  for (double& scale : absmax) scale = std::ldexp(1, builder.next(4) - 2);
  for (int64_t i = 0; i < kCount; ++i) {
    // Each block leads with the code for 1, so that quantizing finds the same scale again.
    int code = i % shape.blocksize == 0 ? (nf4 ? 15 : 3) : builder.next(16);
    if (!nf4 && code == kNegativeZero) code = 0;
    weights[i] = table[code] * absmax[i / shape.blocksize];
    packed[i / 2] += i % 2 == 0 ? code * 16 : code;
  }

  const bool quantizes = op == ROCD_OP_QUANTIZE_4BIT;
  const auto place = [&](const char* name, const Values& values, rocd_dtype dtype) {
    const Dims row{std::ssize(values)};
    return quantizes ? builder.output(name, values, dtype, row, 0)
                     : builder.input(values, dtype, row);
  };
  const auto quantized = [shape, at_packed = place("packed", packed, u8),
                          at_absmax = place("absmax", absmax, f32)](Block at) {
    return Quantized{shape.format, shape.blocksize, at(at_packed), at(at_absmax)};
  };
  const rocd_dtype dtype = builder.dtype;
  if (quantizes) {
    const Placed at_x = builder.input(weights, dtype, {kN, kK});
    return builder.finish(op, [=](Block at) { return Quantize4bit{at(at_x), quantized(at)}; });
  }
  if (op == ROCD_OP_DEQUANTIZE_4BIT) {
    const Placed at_out = builder.output("out", weights, dtype, {kN, kK}, builder.tolerance);
    return builder.finish(op, [=](Block at) { return Dequantize4bit{quantized(at), at(at_out)}; });
  }
  const Values x = builder.random(shape.rows * kK);
  const Placed at_x = builder.input(x, dtype, {shape.rows, kK});
  const Placed at_out = builder.output("out", multiply(x, weights, shape.rows, kN, kK), dtype,
                                       {shape.rows, kN}, builder.tolerance);
  return builder.finish(
      op, [=](Block at) { return Matmul4bit{at(at_x), quantized(at), {}, at(at_out)}; });
}

}  // namespace

Problem KnownCall::sample(rocd_device device) const {
  constexpr uintptr_t kAlignedAddress = 4096;
  return problem(reinterpret_cast<char*>(kAlignedAddress), device);
}

std::optional<std::string> KnownCall::fault_in(const std::vector<unsigned char>& result) const {
  for (const Expected& output : outputs) {
    for (std::size_t i = 0; i < output.values.size(); ++i) {
      const double got = decode(&result[output.offset + i * output.dtype.bits / 8], output.dtype);
      if (std::abs(got - output.values[i]) <= output.tolerance) continue;
      return text("{}[{}] is {:.6g}, but should be {:.6g}{}", output.name, i, got, output.values[i],
                  result == memory ? "; nothing was written" : "");
    }
  }
  return std::nullopt;
}

std::optional<KnownCall> known_call(rocd_op op, rocd_type type, std::size_t index) {
  constexpr AttentionShape kAttentions[] = {{},
                                            {.causal = true, .lse = true},
                                            {.heads_k = 1, .windowed = true},
                                            {.bias = true},
                                            {.dim = 128}};
  constexpr GemmShape kGemms[] = {{1, 24, 40, 32}, {2, 4, 6, 5, 0.5, 2}, {1, 64, 64, 64}};
  constexpr FourBitShape kFourBits[] = {
      {ROCD_FORMAT_NF4, 64, 1}, {ROCD_FORMAT_NF4, 128, 4}, {ROCD_FORMAT_FP4, 128, 1}};
  switch (op) {
    case ROCD_OP_ATTENTION_FORWARD:
      if (index < std::size(kAttentions)) return attention(type, kAttentions[index]);
      break;
    case ROCD_OP_ATTENTION_BACKWARD:
      break;
    case ROCD_OP_GEMM:
      if (index < std::size(kGemms)) return gemm(type, kGemms[index]);
      break;
    default:
      if (index < std::size(kFourBits)) return four_bit(op, type, kFourBits[index]);
  }
  return std::nullopt;
}

}  // namespace rocd::impl
