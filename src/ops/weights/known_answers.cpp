#include "ops/weights/known_answers.hpp"

#include <cmath>

#include "ops/weights/geometry.hpp"
#include "ops/weights/worked_weights.hpp"

namespace rocd::impl::known {
namespace {

struct ProductShape {
  WeightsShape weights;
  int64_t m = 1, picks = 1;
  bool bias = false;
};

KnownCall import_call(WeightsShape shape) {
  Builder builder(ROCD_TYPE_F32);
  shape.imported = false;
  const WorkedWeights worked(builder, shape);
  const auto weights = worked.place(builder);
  const Placed out = builder.output("out", worked.imported.values(), u8, worked.imported.shape, 0);
  return builder.finish(ROCD_OP_IMPORT_WEIGHTS,
                        [=](Block at) { return ImportWeights{weights(at), at(out)}; });
}

/// All but the first three rows.
KnownCall decode_call(rocd_type type, const WeightsShape& shape) {
  constexpr int64_t kSkipped = 3;
  Builder builder(type);
  const WorkedWeights worked(builder, shape);
  const auto weights = worked.place(builder);
  const Values rest(worked.values.begin() + kSkipped * shape.k, worked.values.end());
  const Placed out = builder.output("out", rest, builder.dtype,
                                    {std::ssize(rest) / shape.k, shape.k}, builder.tolerance);
  return builder.finish(ROCD_OP_DEQUANTIZE,
                        [=](Block at) { return Dequantize{weights(at), at(out), kSkipped}; });
}

KnownCall product_call(rocd_type type, const ProductShape& shape) {
  const int64_t m = shape.m, n = shape.weights.n, k = shape.weights.k,
                count = shape.weights.experts;
  Builder builder(type);
  const WorkedWeights worked(builder, shape.weights);
  const Values x = builder.random(m * k), bias = builder.random(std::max<int64_t>(count, 1) * n);
  Values picked(m * shape.picks), out(m * shape.picks * n);
  for (int64_t pair = 0; pair < std::ssize(picked); ++pair) {
    const int64_t expert = count == 0 ? 0 : pair == 1 ? -1 : builder.next(static_cast<int>(count));
    picked[pair] = static_cast<double>(expert);
    const double* row = &x[pair / shape.picks * k];
    for (int64_t j = 0; j < n && expert >= 0; ++j) {
      out[pair * n + j] = std::inner_product(row, row + k, &worked.values[(expert * n + j) * k],
                                             shape.bias ? bias[expert * n + j] : 0);
    }
  }

  const auto weights = worked.place(builder);
  const Placed at_x = builder.input(x, builder.dtype, {m, k});
  Placed at_bias, experts;
  if (shape.bias)
    at_bias = builder.input(bias, builder.dtype, count > 0 ? Dims{count, n} : Dims{n});
  if (count > 0) experts = builder.input(picked, i32, {m, shape.picks});
  const Placed at_out =
      builder.output("out", out, builder.dtype, count > 0 ? Dims{m, shape.picks, n} : Dims{m, n},
                     builder.tolerance);
  return builder.finish(ROCD_OP_MATMUL_QUANTIZED, [=](Block at) {
    return MatmulQuantized{at(at_x), weights(at), at(at_bias), at(experts), at(at_out)};
  });
}

/// Values that quantize exactly: each group has every code, and a power of two for its scale.
KnownCall encode_call(rocd_type type, rocd_weight_format format) {
  constexpr int64_t kRows = 9, kGroups = 3, kGroup = 32;
  const bool is_mxfp4 = format == ROCD_WEIGHTS_MXFP4;
  const int64_t per_element = is_mxfp4 ? 2 : 8;
  Builder builder(type);
  Values x, scales;
  std::vector<uint32_t> codes(kRows * kGroups * kGroup / per_element), zeros(2 * kGroups);
  for (int64_t group = 0; group < kRows * kGroups; ++group) {
    const int exponent = builder.next(5) - 2, zero_point = builder.next(16),
              start = builder.next(16);
    scales.push_back(is_mxfp4 ? 127 + exponent : std::ldexp(1, exponent));
    zeros[group / kGroups / 8 * kGroups + group % kGroups] |= uint32_t(zero_point)
                                                              << group / kGroups % 8 * 4;
    for (int i = 0; i < kGroup; ++i) {
      const int code = (start + 5 * i) % 16;
      codes[x.size() / per_element] |= uint32_t(code) << i % per_element * 4;
      x.push_back(
          std::ldexp(is_mxfp4 ? double{kE2m1Values.values[code]} : code - zero_point, exponent));
    }
  }
  const auto words = [&](const char* name, const std::vector<uint32_t>& all, const Dims& shape) {
    Values values;
    values.reserve(all.size());
    for (const uint32_t word : all) values.push_back(static_cast<int32_t>(word));
    return builder.output(name, values, is_mxfp4 ? u8 : i32, shape, 0);
  };
  const Placed at_x = builder.input(x, builder.dtype, {kRows, kGroups * kGroup});
  const Placed at_codes = words(
      "codes", codes, is_mxfp4 ? Dims{kRows, kGroups, 16} : Dims{kRows, kGroups * kGroup / 8});
  const Placed at_scales =
      builder.output("scales", scales, is_mxfp4 ? u8 : builder.dtype, {kRows, kGroups}, 0);
  const Placed at_zeros = is_mxfp4 ? Placed{} : words("zeros", zeros, {2, kGroups});
  return builder.finish(ROCD_OP_QUANTIZE, [=](Block at) {
    return Quantize{
        at(at_x),
        {format, 0, kRows, kGroups * kGroup, kGroup, 0, at(at_codes), at(at_scales), at(at_zeros)}};
  });
}

/// Between them they have each kind of code, scale and detail. `k` is a multiple of 32.
std::vector<WeightsShape> every_kind(int64_t n, int64_t k) {
  return {{ROCD_WEIGHTS_Q4_0, n, k},
          {ROCD_WEIGHTS_Q4_K, 17, 256},
          {ROCD_WEIGHTS_Q6_K, 5, 256},
          {ROCD_WEIGHTS_Q8_0, 17, 64},
          {ROCD_WEIGHTS_GGUF_MXFP4, 9, 64},
          {ROCD_WEIGHTS_MXFP4, 17, 96},
          {ROCD_WEIGHTS_AWQ, 24, 96, 48, ROCD_TYPE_BF16},
          {ROCD_WEIGHTS_FP8, 9, 72, 32, ROCD_TYPE_F32},
          {.format = ROCD_WEIGHTS_GPTQ,
           .n = 8,
           .k = 75,
           .group_size = 32,
           .group_index = true,
           .imported = false},
          {.format = ROCD_WEIGHTS_DENSE,
           .n = 9,
           .k = 40,
           .stored_type = ROCD_TYPE_BF16,
           .imported = false},
          {.format = ROCD_WEIGHTS_DENSE,
           .n = 9,
           .k = 40,
           .stored_type = ROCD_TYPE_F32,
           .imported = false},
          {.format = ROCD_WEIGHTS_DENSE, .n = 9, .k = 21, .imported = false}};
}

std::vector<WeightsShape> every_format() {
  std::vector<WeightsShape> shapes;
  for (const WeightFormat& format : kWeightFormats) {
    const bool has_groups = format.group == 0 && format.codes != CodeKind::kDense;
    shapes.push_back({format.id, 9, std::max(format.block, 64), has_groups ? 32 : 0});
  }
  shapes.push_back(
      {ROCD_WEIGHTS_PACK_QUANTIZED, 17, 40, 16, ROCD_TYPE_F32, 2, /*group_index=*/true});
  return shapes;
}

std::vector<ProductShape> product_shapes(TileSize tile, bool split) {
  const int64_t m = tile.rows, n = tile.columns;
  if (split) {
    const int64_t k = std::max<int64_t>(depth_to_split(tile), 512) + 32;
    return {{{ROCD_WEIGHTS_Q4_0, 21, k}, 2, 1, /*bias=*/true}};
  }
  std::vector<ProductShape> shapes;
  for (const WeightsShape& weights : every_kind(n + 5, round_up(tile.depth, 32) + 32)) {
    const int64_t rows = m == 1 ? 1 : shapes.empty() ? m + 3 : 2;
    shapes.push_back({weights, rows, 1, /*bias=*/shapes.size() % 2 == 1});
  }
  const WeightsShape experts{ROCD_WEIGHTS_NF4, 17, 64, 32, ROCD_TYPE_F32, 2};
  shapes.push_back({experts, m == 1 ? 1 : m + 1, 3, /*bias=*/true});
  return shapes;
}

/// A tile's size matters to the product only.
std::vector<std::function<KnownCall()>> calls_of(rocd_op op, rocd_type type, TileSize tile,
                                                 bool split) {
  std::vector<std::function<KnownCall()>> calls;
  const auto add = [&](const auto& shapes, auto make) {
    for (const auto& shape : shapes) calls.emplace_back([=] { return make(shape); });
  };
  if (op == ROCD_OP_IMPORT_WEIGHTS) {
    add(every_format(), import_call);
  } else if (op == ROCD_OP_DEQUANTIZE) {
    add(every_kind(21, 288), [=](const auto& shape) { return decode_call(type, shape); });
  } else if (op == ROCD_OP_MATMUL_QUANTIZED) {
    add(product_shapes(tile, split), [=](const auto& shape) { return product_call(type, shape); });
  } else {
    add(std::array<rocd_weight_format, 2>{ROCD_WEIGHTS_MXFP4, ROCD_WEIGHTS_PACK_QUANTIZED},
        [=](rocd_weight_format format) { return encode_call(type, format); });
  }
  return calls;
}

}  // namespace

std::optional<KnownCall> weights_call(rocd_op op, rocd_type type, std::size_t index) {
  const auto calls = calls_of(op, type, {2, 11, 32}, /*split=*/false);
  return index < calls.size() ? std::optional(calls[index]()) : std::nullopt;
}

std::vector<KnownCall> weights_kernel_calls(rocd_op op, rocd_type type, TileSize tile, bool split) {
  return each_of(calls_of(op, type, tile, split), [](const auto& make) { return make(); });
}

}  // namespace rocd::impl::known
