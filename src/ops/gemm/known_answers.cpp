#include "ops/gemm/known_answers.hpp"

namespace rocd::impl::known {
namespace {

/// What `c` is.
enum class Addend { kOut, kBias, kColumn };

struct GemmShape {
  int64_t batch, m, n, k;
  double alpha = 1, beta = 0;
  Addend c = Addend::kOut;
  /// Otherwise both run along k, as in a linear layer.
  bool a_along_m = false, b_along_n = false;
  bool f32_result = false;
};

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
  const DataType& result = shape.f32_result && type_bytes(type) == 2 ? kF32 : kDataTypes[type];
  const Placed at_c = builder.input(c, result.dtype,
                                    in_place    ? Dims{batch, m, n}
                                    : by_column ? Dims{m, 1}
                                                : Dims{n});
  if (in_place) builder.expect("out", at_c, out, result.tolerance);
  const Placed at_out =
      in_place ? at_c : builder.output("out", out, result.dtype, {batch, m, n}, result.tolerance);
  return builder.finish(ROCD_OP_GEMM, [=](Block at) {
    return Gemm{shape.a_along_m ? at(at_a).transposed() : at(at_a),
                shape.b_along_n ? at(at_b) : at(at_b).transposed(),
                at(at_c),
                at(at_out),
                shape.alpha,
                shape.beta};
  });
}

std::vector<GemmShape> gemm_shapes(TileSize tile, bool split) {
  using enum Addend;
  const int64_t m = tile.rows, n = tile.columns, k = tile.depth;
  if (split) return {{1, m, n, depth_to_split(tile) + 3, 0.5, 2}};
  return {{1, m + 8, n + 5, 2 * k + 3},
          {1, m, n, 2 * k, 0.5, 2, kOut, /*a_along_m=*/true, /*b_along_n=*/true},
          {2, 9, 11, k + 3, 1, 1, kBias, /*a_along_m=*/true, /*b_along_n=*/true},
          {.batch = 1, .m = 9, .n = 11, .k = k, .beta = 1, .f32_result = true}};
}

}  // namespace

std::optional<KnownCall> gemm_call(rocd_op /*op*/, rocd_type type, std::size_t index) {
  using enum Addend;
  // A library has other kernels for each layout. hipBLASLt's for gfx908 are right in the first, and
  // in the others rely on how 16-bit loads work with SRAM ECC.
  constexpr GemmShape kGemms[] = {
      {1, 24, 40, 32},
      {2, 4, 6, 5, 0.5, 2},
      {1, 64, 64, 64},
      {1, 24, 40, 32, 1, 1, kBias},
      // No library reads these, so they also test the kernel that copies them, tails and all.
      {1, 21, 19, 40, 1, 0.5, kBias},
      {1, 21, 19, 40, 1, 0.5, kColumn},
      {1, 21, 19, 40, 1, 0, kOut, /*a_along_m=*/false, /*b_along_n=*/true},
      {1, 21, 19, 40, 1, 0, kOut, /*a_along_m=*/true, /*b_along_n=*/true},
      {1, 21, 19, 40, 1, 0, kOut, /*a_along_m=*/true, /*b_along_n=*/false},
      {.batch = 1, .m = 21, .n = 19, .k = 40, .beta = 2, .f32_result = true},
      {.batch = 1, .m = 21, .n = 19, .k = 40, .beta = 1, .c = kBias, .f32_result = true}};
  if (index >= std::size(kGemms)) return std::nullopt;
  if (kGemms[index].f32_result && type_bytes(type) != 2) return std::nullopt;
  return gemm(type, kGemms[index]);
}

std::vector<KnownCall> gemm_kernel_calls(rocd_op /*op*/, rocd_type type, TileSize tile,
                                         bool split) {
  return each_of(gemm_shapes(tile, split), [&](const auto& shape) { return gemm(type, shape); });
}

}  // namespace rocd::impl::known
