/* The size of every public struct, and the offset and size of every field. abi_test.py checks that
 * none is left out, and this file's -Werror=padded that no byte lies between them. */
#include <rocm_dispatch/provider.h>
#include <stddef.h>

#define STRUCT(type, size) _Static_assert(sizeof(type) == (size), #type " has changed its size")
#define FIELD(type, field, offset, size)                                                    \
  _Static_assert(                                                                           \
      offsetof(type, field) == (offset) && sizeof(__typeof__(((type*)0)->field)) == (size), \
      #type "." #field " has moved or changed its size")

STRUCT(rocd_device, 8);
FIELD(rocd_device, type, 0, 4);
FIELD(rocd_device, id, 4, 4);

STRUCT(rocd_dtype, 4);
FIELD(rocd_dtype, code, 0, 1);
FIELD(rocd_dtype, bits, 1, 1);
FIELD(rocd_dtype, lanes, 2, 2);

STRUCT(rocd_tensor, 48);
FIELD(rocd_tensor, data, 0, 8);
FIELD(rocd_tensor, device, 8, 8);
FIELD(rocd_tensor, ndim, 16, 4);
FIELD(rocd_tensor, dtype, 20, 4);
FIELD(rocd_tensor, shape, 24, 8);
FIELD(rocd_tensor, strides, 32, 8);
FIELD(rocd_tensor, byte_offset, 40, 8);

STRUCT(rocd_context_options, 88);
FIELD(rocd_context_options, struct_size, 0, 4);
FIELD(rocd_context_options, flags, 4, 4);
FIELD(rocd_context_options, lib_path, 8, 8);
FIELD(rocd_context_options, provider, 16, 8);
FIELD(rocd_context_options, home, 24, 8);
FIELD(rocd_context_options, sysroot, 32, 8);
FIELD(rocd_context_options, hermetic, 40, 4);
FIELD(rocd_context_options, probe, 44, 4);
FIELD(rocd_context_options, log_level, 48, 4);
FIELD(rocd_context_options, num_threads, 52, 4);
FIELD(rocd_context_options, probe_timeout, 56, 4);
FIELD(rocd_context_options, reserved, 60, 4);
FIELD(rocd_context_options, log, 64, 8);
FIELD(rocd_context_options, log_user, 72, 8);
FIELD(rocd_context_options, record, 80, 8);

STRUCT(rocd_device_info, 224);
FIELD(rocd_device_info, struct_size, 0, 4);
FIELD(rocd_device_info, flags, 4, 4);
FIELD(rocd_device_info, device, 8, 8);
FIELD(rocd_device_info, memory_bytes, 16, 8);
FIELD(rocd_device_info, compute_units, 24, 4);
FIELD(rocd_device_info, wave_size, 28, 4);
FIELD(rocd_device_info, arch, 32, 32);
FIELD(rocd_device_info, physical_arch, 64, 32);
FIELD(rocd_device_info, name, 96, 128);

STRUCT(rocd_call_options, 32);
FIELD(rocd_call_options, struct_size, 0, 4);
FIELD(rocd_call_options, flags, 4, 4);
FIELD(rocd_call_options, provider, 8, 8);
FIELD(rocd_call_options, workspace, 16, 8);
FIELD(rocd_call_options, workspace_bytes, 24, 8);

STRUCT(rocd_dropout, 40);
FIELD(rocd_dropout, struct_size, 0, 4);
FIELD(rocd_dropout, probability, 4, 4);
FIELD(rocd_dropout, seed, 8, 8);
FIELD(rocd_dropout, offset, 16, 8);
FIELD(rocd_dropout, mask_id, 24, 8);
FIELD(rocd_dropout, device_offset, 32, 8);

STRUCT(rocd_attention_args, 192);
FIELD(rocd_attention_args, struct_size, 0, 4);
FIELD(rocd_attention_args, present, 4, 4);
FIELD(rocd_attention_args, options, 8, 8);
FIELD(rocd_attention_args, q, 16, 8);
FIELD(rocd_attention_args, k, 24, 8);
FIELD(rocd_attention_args, v, 32, 8);
FIELD(rocd_attention_args, out, 40, 8);
FIELD(rocd_attention_args, lse, 48, 8);
FIELD(rocd_attention_args, bias, 56, 8);
FIELD(rocd_attention_args, scale, 64, 4);
FIELD(rocd_attention_args, causal, 68, 4);
FIELD(rocd_attention_args, window_left, 72, 8);
FIELD(rocd_attention_args, window_right, 80, 8);
FIELD(rocd_attention_args, cu_seqlens_q, 88, 8);
FIELD(rocd_attention_args, cu_seqlens_k, 96, 8);
FIELD(rocd_attention_args, max_seqlen_q, 104, 8);
FIELD(rocd_attention_args, max_seqlen_k, 112, 8);
FIELD(rocd_attention_args, seqlens_k, 120, 8);
FIELD(rocd_attention_args, block_table, 128, 8);
FIELD(rocd_attention_args, sinks, 136, 8);
FIELD(rocd_attention_args, softcap, 144, 4);
FIELD(rocd_attention_args, reserved, 148, 4);
FIELD(rocd_attention_args, dropout, 152, 8);
FIELD(rocd_attention_args, mask, 160, 8);
FIELD(rocd_attention_args, alibi_slopes, 168, 8);
FIELD(rocd_attention_args, align, 176, 4);
FIELD(rocd_attention_args, k_scale, 180, 4);
FIELD(rocd_attention_args, v_scale, 184, 4);
FIELD(rocd_attention_args, reserved_2, 188, 4);

STRUCT(rocd_attention_backward_args, 64);
FIELD(rocd_attention_backward_args, struct_size, 0, 4);
FIELD(rocd_attention_backward_args, reserved, 4, 4);
FIELD(rocd_attention_backward_args, options, 8, 8);
FIELD(rocd_attention_backward_args, forward, 16, 8);
FIELD(rocd_attention_backward_args, dout, 24, 8);
FIELD(rocd_attention_backward_args, dq, 32, 8);
FIELD(rocd_attention_backward_args, dk, 40, 8);
FIELD(rocd_attention_backward_args, dv, 48, 8);
FIELD(rocd_attention_backward_args, dsinks, 56, 8);

STRUCT(rocd_gemm_args, 64);
FIELD(rocd_gemm_args, struct_size, 0, 4);
FIELD(rocd_gemm_args, present, 4, 4);
FIELD(rocd_gemm_args, options, 8, 8);
FIELD(rocd_gemm_args, a, 16, 8);
FIELD(rocd_gemm_args, b, 24, 8);
FIELD(rocd_gemm_args, c, 32, 8);
FIELD(rocd_gemm_args, out, 40, 8);
FIELD(rocd_gemm_args, alpha, 48, 8);
FIELD(rocd_gemm_args, beta, 56, 8);

STRUCT(rocd_quantized, 64);
FIELD(rocd_quantized, struct_size, 0, 4);
FIELD(rocd_quantized, format, 4, 4);
FIELD(rocd_quantized, blocksize, 8, 8);
FIELD(rocd_quantized, packed, 16, 8);
FIELD(rocd_quantized, absmax, 24, 8);
FIELD(rocd_quantized, nested_absmax, 32, 8);
FIELD(rocd_quantized, nested_map, 40, 8);
FIELD(rocd_quantized, nested_blocksize, 48, 8);
FIELD(rocd_quantized, nested_offset, 56, 4);
FIELD(rocd_quantized, reserved, 60, 4);

STRUCT(rocd_quantize_4bit_args, 32);
FIELD(rocd_quantize_4bit_args, struct_size, 0, 4);
FIELD(rocd_quantize_4bit_args, reserved, 4, 4);
FIELD(rocd_quantize_4bit_args, options, 8, 8);
FIELD(rocd_quantize_4bit_args, x, 16, 8);
FIELD(rocd_quantize_4bit_args, out, 24, 8);

STRUCT(rocd_dequantize_4bit_args, 32);
FIELD(rocd_dequantize_4bit_args, struct_size, 0, 4);
FIELD(rocd_dequantize_4bit_args, reserved, 4, 4);
FIELD(rocd_dequantize_4bit_args, options, 8, 8);
FIELD(rocd_dequantize_4bit_args, weights, 16, 8);
FIELD(rocd_dequantize_4bit_args, out, 24, 8);

STRUCT(rocd_matmul_4bit_args, 48);
FIELD(rocd_matmul_4bit_args, struct_size, 0, 4);
FIELD(rocd_matmul_4bit_args, reserved, 4, 4);
FIELD(rocd_matmul_4bit_args, options, 8, 8);
FIELD(rocd_matmul_4bit_args, x, 16, 8);
FIELD(rocd_matmul_4bit_args, weights, 24, 8);
FIELD(rocd_matmul_4bit_args, bias, 32, 8);
FIELD(rocd_matmul_4bit_args, out, 40, 8);

STRUCT(rocd_weights, 96);
FIELD(rocd_weights, struct_size, 0, 4);
FIELD(rocd_weights, format, 4, 4);
FIELD(rocd_weights, expert_count, 8, 8);
FIELD(rocd_weights, n, 16, 8);
FIELD(rocd_weights, k, 24, 8);
FIELD(rocd_weights, group_size, 32, 8);
FIELD(rocd_weights, group_rows, 40, 8);
FIELD(rocd_weights, codes, 48, 8);
FIELD(rocd_weights, scales, 56, 8);
FIELD(rocd_weights, zeros, 64, 8);
FIELD(rocd_weights, group_index, 72, 8);
FIELD(rocd_weights, imported, 80, 8);
FIELD(rocd_weights, layout, 88, 8);

STRUCT(rocd_import_weights_args, 32);
FIELD(rocd_import_weights_args, struct_size, 0, 4);
FIELD(rocd_import_weights_args, reserved, 4, 4);
FIELD(rocd_import_weights_args, options, 8, 8);
FIELD(rocd_import_weights_args, weights, 16, 8);
FIELD(rocd_import_weights_args, out, 24, 8);

STRUCT(rocd_dequantize_args, 40);
FIELD(rocd_dequantize_args, struct_size, 0, 4);
FIELD(rocd_dequantize_args, reserved, 4, 4);
FIELD(rocd_dequantize_args, options, 8, 8);
FIELD(rocd_dequantize_args, weights, 16, 8);
FIELD(rocd_dequantize_args, out, 24, 8);
FIELD(rocd_dequantize_args, first_row, 32, 8);

STRUCT(rocd_matmul_quantized_args, 56);
FIELD(rocd_matmul_quantized_args, struct_size, 0, 4);
FIELD(rocd_matmul_quantized_args, reserved, 4, 4);
FIELD(rocd_matmul_quantized_args, options, 8, 8);
FIELD(rocd_matmul_quantized_args, x, 16, 8);
FIELD(rocd_matmul_quantized_args, weights, 24, 8);
FIELD(rocd_matmul_quantized_args, bias, 32, 8);
FIELD(rocd_matmul_quantized_args, experts, 40, 8);
FIELD(rocd_matmul_quantized_args, out, 48, 8);

STRUCT(rocd_quantize_args, 32);
FIELD(rocd_quantize_args, struct_size, 0, 4);
FIELD(rocd_quantize_args, reserved, 4, 4);
FIELD(rocd_quantize_args, options, 8, 8);
FIELD(rocd_quantize_args, x, 16, 8);
FIELD(rocd_quantize_args, out, 24, 8);

STRUCT(rocd_plan, 24);
FIELD(rocd_plan, struct_size, 0, 4);
FIELD(rocd_plan, reserved, 4, 4);
FIELD(rocd_plan, provider, 8, 8);
FIELD(rocd_plan, workspace_bytes, 16, 8);

STRUCT(rocd_tune_options, 16);
FIELD(rocd_tune_options, struct_size, 0, 4);
FIELD(rocd_tune_options, flags, 4, 4);
FIELD(rocd_tune_options, seconds, 8, 8);

STRUCT(rocd_view, 40);
FIELD(rocd_view, data, 0, 8);
FIELD(rocd_view, stride, 8, 32);

STRUCT(rocd_vector, 16);
FIELD(rocd_vector, data, 0, 8);
FIELD(rocd_vector, stride, 8, 8);

STRUCT(rocd_attention_problem, 752);
FIELD(rocd_attention_problem, batch, 0, 8);
FIELD(rocd_attention_problem, heads_q, 8, 8);
FIELD(rocd_attention_problem, heads_k, 16, 8);
FIELD(rocd_attention_problem, seq_q, 24, 8);
FIELD(rocd_attention_problem, seq_k, 32, 8);
FIELD(rocd_attention_problem, rows_q, 40, 8);
FIELD(rocd_attention_problem, rows_k, 48, 8);
FIELD(rocd_attention_problem, dim, 56, 8);
FIELD(rocd_attention_problem, dim_v, 64, 8);
FIELD(rocd_attention_problem, window_left, 72, 8);
FIELD(rocd_attention_problem, window_right, 80, 8);
FIELD(rocd_attention_problem, bottom_right, 88, 4);
FIELD(rocd_attention_problem, bias_type, 92, 4);
FIELD(rocd_attention_problem, scale, 96, 4);
FIELD(rocd_attention_problem, softcap, 100, 4);
FIELD(rocd_attention_problem, q, 104, 40);
FIELD(rocd_attention_problem, k, 144, 40);
FIELD(rocd_attention_problem, v, 184, 40);
FIELD(rocd_attention_problem, out, 224, 40);
FIELD(rocd_attention_problem, bias, 264, 40);
FIELD(rocd_attention_problem, lse, 304, 40);
FIELD(rocd_attention_problem, cu_seqlens_q, 344, 16);
FIELD(rocd_attention_problem, cu_seqlens_k, 360, 16);
FIELD(rocd_attention_problem, seqlens_k, 376, 16);
FIELD(rocd_attention_problem, sinks, 392, 16);
FIELD(rocd_attention_problem, block_table, 408, 40);
FIELD(rocd_attention_problem, pages, 448, 8);
FIELD(rocd_attention_problem, dropout_seed, 456, 8);
FIELD(rocd_attention_problem, dropout_offset, 464, 8);
FIELD(rocd_attention_problem, dropout, 472, 4);
FIELD(rocd_attention_problem, reserved, 476, 4);
FIELD(rocd_attention_problem, dout, 480, 40);
FIELD(rocd_attention_problem, dq, 520, 40);
FIELD(rocd_attention_problem, dk, 560, 40);
FIELD(rocd_attention_problem, dv, 600, 40);
FIELD(rocd_attention_problem, dropout_device_offset, 640, 8);
FIELD(rocd_attention_problem, mask, 648, 40);
FIELD(rocd_attention_problem, alibi_slopes, 688, 40);
FIELD(rocd_attention_problem, dsinks, 728, 16);
FIELD(rocd_attention_problem, kv_type, 744, 4);
FIELD(rocd_attention_problem, v_scale, 748, 4);

STRUCT(rocd_gemm_problem, 216);
FIELD(rocd_gemm_problem, batch, 0, 16);
FIELD(rocd_gemm_problem, m, 16, 8);
FIELD(rocd_gemm_problem, n, 24, 8);
FIELD(rocd_gemm_problem, k, 32, 8);
FIELD(rocd_gemm_problem, alpha, 40, 8);
FIELD(rocd_gemm_problem, beta, 48, 8);
FIELD(rocd_gemm_problem, a, 56, 40);
FIELD(rocd_gemm_problem, b, 96, 40);
FIELD(rocd_gemm_problem, c, 136, 40);
FIELD(rocd_gemm_problem, out, 176, 40);

STRUCT(rocd_packed_4bit, 96);
FIELD(rocd_packed_4bit, count, 0, 8);
FIELD(rocd_packed_4bit, blocksize, 8, 8);
FIELD(rocd_packed_4bit, nested_blocksize, 16, 8);
FIELD(rocd_packed_4bit, format, 24, 4);
FIELD(rocd_packed_4bit, nested_offset, 28, 4);
FIELD(rocd_packed_4bit, packed, 32, 16);
FIELD(rocd_packed_4bit, absmax, 48, 16);
FIELD(rocd_packed_4bit, nested_absmax, 64, 16);
FIELD(rocd_packed_4bit, nested_map, 80, 16);

STRUCT(rocd_convert_4bit_problem, 168);
FIELD(rocd_convert_4bit_problem, weights, 0, 96);
FIELD(rocd_convert_4bit_problem, shape, 96, 32);
FIELD(rocd_convert_4bit_problem, values, 128, 40);

STRUCT(rocd_matmul_4bit_problem, 216);
FIELD(rocd_matmul_4bit_problem, weights, 0, 96);
FIELD(rocd_matmul_4bit_problem, m, 96, 8);
FIELD(rocd_matmul_4bit_problem, n, 104, 8);
FIELD(rocd_matmul_4bit_problem, k, 112, 8);
FIELD(rocd_matmul_4bit_problem, x, 120, 40);
FIELD(rocd_matmul_4bit_problem, out, 160, 40);
FIELD(rocd_matmul_4bit_problem, bias, 200, 16);

STRUCT(rocd_weight_matrix, 224);
FIELD(rocd_weight_matrix, format, 0, 4);
FIELD(rocd_weight_matrix, stored_type, 4, 4);
FIELD(rocd_weight_matrix, has_zeros, 8, 4);
FIELD(rocd_weight_matrix, has_group_index, 12, 4);
FIELD(rocd_weight_matrix, experts, 16, 8);
FIELD(rocd_weight_matrix, n, 24, 8);
FIELD(rocd_weight_matrix, k, 32, 8);
FIELD(rocd_weight_matrix, group_size, 40, 8);
FIELD(rocd_weight_matrix, group_rows, 48, 8);
FIELD(rocd_weight_matrix, codes, 56, 40);
FIELD(rocd_weight_matrix, scales, 96, 40);
FIELD(rocd_weight_matrix, zeros, 136, 40);
FIELD(rocd_weight_matrix, group_index, 176, 40);
FIELD(rocd_weight_matrix, imported, 216, 8);

STRUCT(rocd_import_weights_problem, 232);
FIELD(rocd_import_weights_problem, weights, 0, 224);
FIELD(rocd_import_weights_problem, out, 224, 8);

STRUCT(rocd_convert_weights_problem, 280);
FIELD(rocd_convert_weights_problem, weights, 0, 224);
FIELD(rocd_convert_weights_problem, first_row, 224, 8);
FIELD(rocd_convert_weights_problem, rows, 232, 8);
FIELD(rocd_convert_weights_problem, values, 240, 40);

STRUCT(rocd_matmul_quantized_problem, 400);
FIELD(rocd_matmul_quantized_problem, weights, 0, 224);
FIELD(rocd_matmul_quantized_problem, m, 224, 8);
FIELD(rocd_matmul_quantized_problem, picks, 232, 8);
FIELD(rocd_matmul_quantized_problem, x, 240, 40);
FIELD(rocd_matmul_quantized_problem, out, 280, 40);
FIELD(rocd_matmul_quantized_problem, bias, 320, 40);
FIELD(rocd_matmul_quantized_problem, experts, 360, 40);

STRUCT(rocd_problem, 768);
FIELD(rocd_problem, struct_size, 0, 4);
FIELD(rocd_problem, op, 4, 4);
FIELD(rocd_problem, type, 8, 4);
FIELD(rocd_problem, features, 12, 4);
FIELD(rocd_problem, as.attention, 16, 752);
FIELD(rocd_problem, as.gemm, 16, 216);
FIELD(rocd_problem, as.convert_4bit, 16, 168);
FIELD(rocd_problem, as.matmul_4bit, 16, 216);
FIELD(rocd_problem, as.import_weights, 16, 232);
FIELD(rocd_problem, as.convert_weights, 16, 280);
FIELD(rocd_problem, as.matmul_quantized, 16, 400);

STRUCT(rocd_launch, 72);
FIELD(rocd_launch, struct_size, 0, 4);
FIELD(rocd_launch, flags, 4, 4);
FIELD(rocd_launch, device, 8, 8);
FIELD(rocd_launch, arch, 16, 8);
FIELD(rocd_launch, stream, 24, 8);
FIELD(rocd_launch, workspace, 32, 8);
FIELD(rocd_launch, workspace_bytes, 40, 8);
FIELD(rocd_launch, parallel_for, 48, 8);
FIELD(rocd_launch, parallel_for_user, 56, 8);
FIELD(rocd_launch, threads, 64, 4);
FIELD(rocd_launch, variant, 68, 4);

STRUCT(rocd_reason, 544);
FIELD(rocd_reason, code, 0, 32);
FIELD(rocd_reason, message, 32, 256);
FIELD(rocd_reason, fix, 288, 256);

STRUCT(rocd_manifest, 408);
FIELD(rocd_manifest, name, 0, 32);
FIELD(rocd_manifest, version, 32, 32);
FIELD(rocd_manifest, archs, 64, 256);
FIELD(rocd_manifest, device_type, 320, 4);
FIELD(rocd_manifest, rank, 324, 4);
FIELD(rocd_manifest, operations, 328, 4);
FIELD(rocd_manifest, types, 332, 4);
FIELD(rocd_manifest, features, 336, 4);
FIELD(rocd_manifest, reserved, 340, 68);

STRUCT(rocd_provider, 456);
FIELD(rocd_provider, struct_size, 0, 4);
FIELD(rocd_provider, reserved, 4, 4);
FIELD(rocd_provider, manifest, 8, 408);
FIELD(rocd_provider, supports, 416, 8);
FIELD(rocd_provider, workspace_bytes, 424, 8);
FIELD(rocd_provider, prepare, 432, 8);
FIELD(rocd_provider, launch, 440, 8);
FIELD(rocd_provider, variant_name, 448, 8);
