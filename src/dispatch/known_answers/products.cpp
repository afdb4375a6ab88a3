#include "dispatch/known_answers/products.hpp"

#include <cmath>

#include "common/codebooks.hpp"
#include "dispatch/known_answers/builder.hpp"

namespace rocd::impl::known {
namespace {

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

/// Each of `c` serves `run` values in a row, and `c` is repeated to the size of `out`.
void scale_and_add(Values& out, double alpha, double beta, const Values& c, int64_t run = 1) {
  for (std::size_t i = 0; i < out.size(); ++i) {
    out[i] = alpha * out[i] + beta * c[i / run % c.size()];
  }
}

/// Of (batch, rows, k) values, stored transposed if `along_rows`.
Placed place_factor(Builder& builder, const Values& values, int64_t rows, int64_t k,
                    bool along_rows) {
  const int64_t size = rows * k;
  const int64_t batch = std::ssize(values) / size;
  if (!along_rows) return builder.input(values, builder.dtype, {batch, rows, k});
  Values stored(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    stored[i / size * size + i % k * rows + i % size / k] = values[i];
  }
  return builder.input(stored, builder.dtype, {batch, k, rows});
}

constexpr int64_t kNestedBlock = 4;
constexpr float kNestedOffset = 0.25F;

/// Random codes and scales, and the values that they stand for.
struct FourBitWeights {
  FourBitWeights(Builder& builder, const FourBitShape& shape)
      : values(shape.n * shape.k),
        packed((values.size() + 1) / 2),
        absmax((values.size() + shape.blocksize - 1) / shape.blocksize) {
    constexpr int kNegativeZero = 8, kNf4Zero = 7;
    const bool nf4 = shape.format == ROCD_FORMAT_NF4;
    const float* table = nf4 ? codebooks::kNf4Values : codebooks::kFp4Values;
    const Values scales = shape.nested ? draw_nested_scales(builder) : draw_scales(builder);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      // Each block leads with the code for 1, so that quantizing finds the same scale again.
      int code = i % shape.blocksize == 0 ? (nf4 ? 15 : 3) : builder.next(16);
      if (!nf4 && code == kNegativeZero) code = 0;
      values[i] = table[code] * scales[i / shape.blocksize];
      packed[i / 2] += i % 2 == 0 ? code * 16 : code;
    }
    if (nf4 && values.size() % 2 != 0) packed.back() += kNf4Zero;
  }

  Values values, packed, absmax, nested_absmax, nested_map;

 private:
  Values draw_scales(Builder& builder) {
    for (double& scale : absmax) scale = std::ldexp(1, builder.next(4) - 2);
    return absmax;
  }

  Values draw_nested_scales(Builder& builder) {
    for (int code = 0; code < 256; ++code) nested_map.push_back(code / 256.0);
    Values scales;
    for (double& code : absmax) {
      if (scales.size() % kNestedBlock == 0) nested_absmax.push_back(1 + builder.next(2));
      code = builder.next(256);
      scales.push_back(code / 256 * nested_absmax.back() + kNestedOffset);
    }
    return scales;
  }
};

}  // namespace

KnownCall gemm(rocd_type type, const GemmShape& shape) {
  const int64_t batch = shape.batch, m = shape.m, n = shape.n, k = shape.k;
  const bool in_place = shape.c == Addend::kOut;
  Builder builder(type);
  const Values a = builder.random(batch * m * k);
  const Values b = builder.random(batch * n * k);
  const bool by_column = shape.c == Addend::kColumn;
  const Values c = builder.random(in_place ? batch * m * n : by_column ? m : n);
  Values out = multiply(a, b, m, n, k);
  scale_and_add(out, shape.alpha, shape.beta, c, by_column ? n : 1);

  const Placed at_a = place_factor(builder, a, m, k, shape.a_along_m);
  const Placed at_b = place_factor(builder, b, n, k, shape.b_along_n);
  const Placed at_c = builder.input(c, builder.dtype,
                                    in_place    ? Dims{batch, m, n}
                                    : by_column ? Dims{m, 1}
                                                : Dims{n});
  if (in_place) builder.expect("out", at_c, out, builder.tolerance);
  const Placed at_out =
      in_place ? at_c : builder.output("out", out, builder.dtype, {batch, m, n}, builder.tolerance);
  return builder.finish(ROCD_OP_GEMM, [=](Block at) {
    return Gemm{shape.a_along_m ? at(at_a).transposed() : at(at_a),
                shape.b_along_n ? at(at_b) : at(at_b).transposed(),
                at(at_c),
                at(at_out),
                shape.alpha,
                shape.beta};
  });
}

KnownCall four_bit(rocd_op op, rocd_type type, const FourBitShape& shape) {
  const int64_t n = shape.n, k = shape.k;
  Builder builder(type);
  const FourBitWeights weights(builder, shape);
  const bool quantizes = op == ROCD_OP_QUANTIZE_4BIT;
  const auto place = [&](const char* name, const Values& values, rocd_dtype dtype) {
    const Dims row{std::ssize(values)};
    if (values.empty()) return Placed{};
    return quantizes ? builder.output(name, values, dtype, row, 0)
                     : builder.input(values, dtype, row);
  };
  const auto quantized = [shape, packed = place("packed", weights.packed, u8),
                          absmax = place("absmax", weights.absmax, shape.nested ? u8 : f32),
                          factors = place("nested_absmax", weights.nested_absmax, f32),
                          map = place("nested_map", weights.nested_map, f32)](Block at) {
    return Quantized{shape.format,
                     shape.blocksize,
                     at(packed),
                     at(absmax),
                     at(factors),
                     at(map),
                     shape.nested ? kNestedBlock : 0,
                     shape.nested ? kNestedOffset : 0};
  };
  const rocd_dtype dtype = builder.dtype;
  if (quantizes) {
    const Placed at_x = builder.input(weights.values, dtype, {n, k});
    return builder.finish(op, [=](Block at) { return Quantize4bit{at(at_x), quantized(at)}; });
  }
  if (op == ROCD_OP_DEQUANTIZE_4BIT) {
    const Placed at_out = builder.output("out", weights.values, dtype, {n, k}, builder.tolerance);
    return builder.finish(op, [=](Block at) { return Dequantize4bit{quantized(at), at(at_out)}; });
  }
  const Values x = builder.random(shape.rows * k);
  Values out = multiply(x, weights.values, shape.rows, n, k);
  Placed at_bias;
  if (shape.bias) {
    const Values bias = builder.random(n);
    scale_and_add(out, 1, 1, bias);
    at_bias = builder.input(bias, dtype, {n});
  }
  const Placed at_x = builder.input(x, dtype, {shape.rows, k});
  const Placed at_out = builder.output("out", out, dtype, {shape.rows, n}, builder.tolerance);
  return builder.finish(
      op, [=](Block at) { return Matmul4bit{at(at_x), quantized(at), at(at_bias), at(at_out)}; });
}

}  // namespace rocd::impl::known
