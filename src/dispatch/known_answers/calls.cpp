#include "dispatch/known_answers/calls.hpp"

#include "dispatch/known_answers/attention.hpp"
#include "dispatch/known_answers/products.hpp"

namespace rocd::impl {
namespace {

std::optional<KnownCall> known_attention(rocd_op op, rocd_type type, std::size_t index) {
  // A provider's mask is its own. So rare a drop runs its dropout kernel, and changes no answer.
  constexpr float kRareDrop = 1e-7F;
  const known::AttentionShape shapes[] = {
      {},
      {.causal = ROCD_CAUSAL_TOP_LEFT, .lse = true},
      {.heads_k = 1, .window_left = 5, .window_right = 2},
      {.bias = true},
      {.dim = 128},
      {.dropout = kRareDrop},
      // A library may run its largest kernel on heads that are larger still.
      {.sequences = {{4, 4}}, .dim = 256},
      {.sequences = {{4, 4}}, .dim = 512}};
  if (index >= std::size(shapes)) return std::nullopt;
  return known::attention(op, type, shapes[index]);
}

}  // namespace

std::optional<KnownCall> known_call(rocd_op op, rocd_type type, std::size_t index) {
  using enum known::Addend;
  // A library has other kernels for each layout. hipBLASLt's for gfx908 are right in the first, and
  // in the others rely on how 16-bit loads work with SRAM ECC.
  constexpr known::GemmShape kGemms[] = {
      {1, 24, 40, 32},
      {2, 4, 6, 5, 0.5, 2},
      {1, 64, 64, 64},
      {1, 24, 40, 32, 1, 1, kBias},
      // No library reads these, so they also test the kernel that copies them, tails and all.
      {1, 21, 19, 40, 1, 0.5, kBias},
      {1, 21, 19, 40, 1, 0.5, kColumn},
      {1, 21, 19, 40, 1, 0, kOut, /*a_along_m=*/false, /*b_along_n=*/true},
      {1, 21, 19, 40, 1, 0, kOut, /*a_along_m=*/true, /*b_along_n=*/true},
      {1, 21, 19, 40, 1, 0, kOut, /*a_along_m=*/true, /*b_along_n=*/false}};
  constexpr known::FourBitShape kFourBits[] = {
      {ROCD_FORMAT_NF4, 64, 1}, {ROCD_FORMAT_NF4, 128, 4}, {ROCD_FORMAT_FP4, 128, 1}};
  switch (op) {
    case ROCD_OP_ATTENTION_FORWARD:
    case ROCD_OP_ATTENTION_BACKWARD:
      return known_attention(op, type, index);
    case ROCD_OP_GEMM:
      if (index < std::size(kGemms)) return known::gemm(type, kGemms[index]);
      break;
    default:
      if (index < std::size(kFourBits)) return known::four_bit(op, type, kFourBits[index]);
  }
  return std::nullopt;
}

}  // namespace rocd::impl
