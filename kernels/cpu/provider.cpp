// The plug-in's entry points.
#include "common/types.hpp"
#include "cpu/operations.hpp"
#include "cpu/pairs/processor.hpp"

namespace rocd::impl::cpu {
namespace {

bool perform(const rocd_problem& problem, Team& team) {
  const DefaultFloatingPoint environment;
  switch (problem.op) {
    case ROCD_OP_ATTENTION_FORWARD:
      attention_forward(problem.as.attention, problem.type, team);
      return true;
    case ROCD_OP_ATTENTION_BACKWARD:
      attention_backward(problem.as.attention, problem.type, team);
      return true;
    case ROCD_OP_GEMM:
      gemm(problem.as.gemm, problem.type, result_type(problem), team);
      return true;
    case ROCD_OP_QUANTIZE_4BIT:
      quantize_4bit(problem.as.convert_4bit, problem.type, team);
      return true;
    case ROCD_OP_DEQUANTIZE_4BIT:
      dequantize_4bit(problem.as.convert_4bit, problem.type, team);
      return true;
    case ROCD_OP_MATMUL_4BIT:
      matmul_4bit(problem.as.matmul_4bit, problem.type, team);
      return true;
    case ROCD_OP_IMPORT_WEIGHTS:
      import_weights(problem.as.import_weights, team);
      return true;
    case ROCD_OP_DEQUANTIZE:
      dequantize(problem.as.convert_weights, problem.type, team);
      return true;
    case ROCD_OP_MATMUL_QUANTIZED:
      matmul_quantized(problem.as.matmul_quantized, problem.type, team);
      return true;
    case ROCD_OP_QUANTIZE:
      quantize(problem.as.convert_weights, problem.type, team);
      return true;
    default:
      return false;
  }
}

const char* kernel_variant(const rocd_problem& problem, int32_t variant) {
  switch (problem.op) {
    case ROCD_OP_ATTENTION_FORWARD:
      return attention_forward_variant(variant);
    case ROCD_OP_GEMM:
      return gemm_variant(variant);
    case ROCD_OP_MATMUL_4BIT:
      return matmul_4bit_variant(variant);
    case ROCD_OP_MATMUL_QUANTIZED:
      return matmul_quantized_variant(problem, variant);
    default:
      return nullptr;
  }
}

bool can_use_pairs(const rocd_problem& problem) {
  constexpr uint32_t kProducts = ROCD_BIT(ROCD_OP_ATTENTION_FORWARD) |
                                 ROCD_BIT(ROCD_OP_ATTENTION_BACKWARD) | ROCD_BIT(ROCD_OP_GEMM) |
                                 ROCD_BIT(ROCD_OP_MATMUL_4BIT) | ROCD_BIT(ROCD_OP_MATMUL_QUANTIZED);
  return kHasPairs && problem.type == ROCD_TYPE_BF16 && (kProducts & ROCD_BIT(problem.op)) != 0;
}

// The variant after an operation's own is the arithmetic that this processor does not default to.
[[maybe_unused]] bool is_other_arithmetic(const rocd_problem& problem, int32_t variant) {
  return variant > 0 && can_use_pairs(problem) && !kernel_variant(problem, variant) &&
         (variant == 1 || kernel_variant(problem, variant - 1));
}

Team::Choices choose(const rocd_problem& problem, int32_t variant) {
  if constexpr (kHasPairs) {
    if (is_other_arithmetic(problem, variant)) return {0, !pairs_are_fast()};
    return {variant, can_use_pairs(problem) && pairs_are_fast()};
  }
  return {variant, false};
}

uint64_t measure(const rocd_problem* problem, const rocd_launch* launch) {
  Team team(*launch, Team::Mode::kMeasure, choose(*problem, launch->variant));
  perform(*problem, team);
  return team.workspace_bytes();
}

rocd_status run(const rocd_problem* problem, const rocd_launch* launch, rocd_reason* /*reason*/) {
  Team team(*launch, Team::Mode::kRun, choose(*problem, launch->variant));
  return perform(*problem, team) ? ROCD_OK : ROCD_UNSUPPORTED;
}

const char* variant_name(const rocd_problem* problem, const char* /*arch*/, int32_t variant) {
  if constexpr (kHasPairs) {
    if (is_other_arithmetic(*problem, variant)) return pairs_are_fast() ? "in-f32" : "in-bf16";
  }
  return kernel_variant(*problem, variant);
}

}  // namespace
}  // namespace rocd::impl::cpu

#define ROCD_TEXT(number) #number
#define ROCD_DOTTED(major, minor, patch) ROCD_TEXT(major) "." ROCD_TEXT(minor) "." ROCD_TEXT(patch)

constinit const rocd_provider rocd_provider_v1 = {
    .struct_size = sizeof(rocd_provider),
    .manifest =
        {
            .name = {"builtin-cpu"},
            .version = {ROCD_DOTTED(ROCD_VERSION_MAJOR, ROCD_VERSION_MINOR, ROCD_VERSION_PATCH)},
            .archs = {ROCD_CPU_ISA},
            .device_type = ROCD_DEVICE_CPU,
            .rank = ROCD_RANK_BUILTIN,
            .operations = ROCD_BIT(ROCD_OP_ATTENTION_FORWARD) |
                          ROCD_BIT(ROCD_OP_ATTENTION_BACKWARD) | ROCD_BIT(ROCD_OP_GEMM) |
                          ROCD_BIT(ROCD_OP_QUANTIZE_4BIT) | ROCD_BIT(ROCD_OP_DEQUANTIZE_4BIT) |
                          ROCD_BIT(ROCD_OP_MATMUL_4BIT) | ROCD_BIT(ROCD_OP_IMPORT_WEIGHTS) |
                          ROCD_BIT(ROCD_OP_DEQUANTIZE) | ROCD_BIT(ROCD_OP_MATMUL_QUANTIZED) |
                          ROCD_BIT(ROCD_OP_QUANTIZE),
            .types = ROCD_BIT(ROCD_TYPE_F64) | ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F16) |
                     ROCD_BIT(ROCD_TYPE_BF16),
            .features = rocd::impl::kAllFeatures,
        },
    .workspace_bytes = rocd::impl::cpu::measure,
    .launch = rocd::impl::cpu::run,
    .variant_name = rocd::impl::cpu::variant_name,
};
