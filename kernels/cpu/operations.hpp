// The operations of a pack.
#pragma once

#include "cpu/core/team.hpp"

namespace rocd::impl::cpu {

void attention_forward(const rocd_attention_problem& problem, rocd_type type, Team& team);
void attention_backward(const rocd_attention_problem& problem, rocd_type type, Team& team);
void gemm(const rocd_gemm_problem& problem, rocd_type type, rocd_type result_type, Team& team);
void quantize_4bit(const rocd_convert_4bit_problem& problem, rocd_type type, Team& team);
void dequantize_4bit(const rocd_convert_4bit_problem& problem, rocd_type type, Team& team);
void matmul_4bit(const rocd_matmul_4bit_problem& problem, rocd_type type, Team& team);
void import_weights(const rocd_import_weights_problem& problem, Team& team);
void dequantize(const rocd_convert_weights_problem& problem, rocd_type type, Team& team);
void matmul_quantized(const rocd_matmul_quantized_problem& problem, rocd_type type, Team& team);
void quantize(const rocd_convert_weights_problem& problem, rocd_type type, Team& team);

// What rocd_provider::variant_name answers for each operation that has variants.
const char* attention_forward_variant(int32_t variant);
const char* gemm_variant(int32_t variant);
const char* matmul_4bit_variant(int32_t variant);
const char* matmul_quantized_variant(const rocd_problem& problem, int32_t variant);

}  // namespace rocd::impl::cpu
