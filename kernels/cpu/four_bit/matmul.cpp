// x @ W^T: fused for a few rows, else by the GEMM drivers, which decode W a cache block at a time.
#include "cpu/four_bit/fused.hpp"
#include "cpu/operations.hpp"

namespace rocd::impl::cpu {
namespace {

enum class Variant { kOwnChoice, kFused, kDecoded };

int64_t fused_rows(const Product& product, const Team& team) {
  const auto variant = static_cast<Variant>(team.variant());
  if (variant == Variant::kDecoded) return 0;
  return variant == Variant::kFused ? kMostSkinnyRows : most_fused_rows(product, team);
}

}  // namespace

const char* matmul_4bit_variant(int32_t variant) {
  switch (static_cast<Variant>(variant)) {
    case Variant::kFused:
      return "fused";
    case Variant::kDecoded:
      return "decoded";
    default:
      return nullptr;
  }
}

void matmul_4bit(const rocd_matmul_4bit_problem& problem, rocd_type type, Team& team) {
  const rocd_packed_4bit& packed = problem.weights;
  const Weights weights(packed);
  const rocd_gemm_problem as_gemm{.batch = {1, 1},
                                  .m = problem.m,
                                  .n = problem.n,
                                  .k = problem.k,
                                  .alpha = 1,
                                  .beta = 1,
                                  .a = problem.x,
                                  .c = {problem.bias.data, {0, 0, 0, problem.bias.stride}},
                                  .out = problem.out};
  const Product product{as_gemm, type, &weights};
  if (problem.m <= fused_rows(product, team) && problem.k % packed.blocksize == 0 &&
      packed.packed.stride == 1) {
    multiply_fused(product, static_cast<const uint8_t*>(packed.packed.data), team);
  } else {
    compute(product, GemmVariant::kOwnChoice, team);
  }
}

}  // namespace rocd::impl::cpu
