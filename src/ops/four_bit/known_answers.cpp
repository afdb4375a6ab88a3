#include "ops/four_bit/known_answers.hpp"

#include <cmath>

#include "common/codebooks.hpp"

#include "common/arithmetic.hpp"

namespace rocd::impl::known {
namespace {

/// Weights of n x k, and for a product, `rows` of x.
struct FourBitShape {
  rocd_format_4bit format;
  int64_t blocksize;
  int64_t rows = 1, n = 16, k = 256;
  bool nested = false;  ///< Not for quantizing.
  bool bias = false;
};

constexpr int64_t kNestedBlock = 4;
constexpr float kNestedOffset = 0.25F;

/// Random codes and scales, and the values that they stand for.
struct FourBitWeights {
  FourBitWeights(Builder& builder, const FourBitShape& shape)
      : values(shape.n * shape.k),
        packed((values.size() + 1) / 2),
        absmax(ceil_div(std::ssize(values), shape.blocksize)) {
    const Codebook& book = codebook_of(shape.format);
    const unsigned largest = book.encode(book.values[book.encode(1)] == 1 ? 1 : -1);
    const Values scales = shape.nested ? draw_nested_scales(builder) : draw_scales(builder);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      // So that quantizing finds the same again: each block has its scale, and no code is -0.
      const unsigned code =
          i % shape.blocksize == 0 ? largest : book.encode(book.values[builder.next(16)]);
      values[i] = book.values[code] * scales[i / shape.blocksize];
      packed[i / 2] += i % 2 == 0 ? code * 16 : code;
    }
    if (values.size() % 2 != 0) packed.back() += book.encode(0);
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

std::vector<FourBitShape> matmul_shapes(TileSize tile, bool split) {
  constexpr int64_t kCodeRun = 32;
  const int64_t m = tile.rows, n = tile.columns, k = tile.depth;
  if (split) {
    return {{ROCD_FORMAT_NF4, 64, m, n, depth_to_split(tile) + kCodeRun, /*nested=*/false,
             /*bias=*/true}};
  }
  return {{ROCD_FORMAT_NF4, 64, m == 1 ? 1 : m + 8, n + 5, 2 * k + kCodeRun},
          {ROCD_FORMAT_FP4, 128, m, n, 2 * k, /*nested=*/true, /*bias=*/true},
          // Rows of weights that start inside a byte.
          {ROCD_FORMAT_NF4, 32, m, 9, k + 3}};
}

std::vector<FourBitShape> conversion_shapes(TileSize tile, bool nested) {
  const int64_t values = tile.columns;
  // A block within a wave, one that several waves share, and the whole tile.
  return {{ROCD_FORMAT_NF4, 64, 1, 1, values + 37},
          {ROCD_FORMAT_FP4, 2048, 1, 1, values + 38, nested},
          {ROCD_FORMAT_NF4, values, 1, 1, values, nested},
          {ROCD_FORMAT_FP4, 32, 1, 1, values}};
}

}  // namespace

std::optional<KnownCall> four_bit_call(rocd_op op, rocd_type type, std::size_t index) {
  std::vector<FourBitShape> shapes = {{ROCD_FORMAT_NF4, 64, 1}, {ROCD_FORMAT_NF4, 128, 4}};
  for (const Codebook& book : std::span(kCodebooks).subspan(1))
    shapes.push_back({book.format, 128});
  if (index >= shapes.size()) return std::nullopt;
  return four_bit(op, type, shapes[index]);
}

std::vector<KnownCall> four_bit_kernel_calls(rocd_op op, rocd_type type, TileSize tile,
                                             bool split) {
  return each_of(op == ROCD_OP_MATMUL_4BIT ? matmul_shapes(tile, split)
                                           : conversion_shapes(tile, op == ROCD_OP_DEQUANTIZE_4BIT),
                 [&](const auto& shape) { return four_bit(op, type, shape); });
}

}  // namespace rocd::impl::known
