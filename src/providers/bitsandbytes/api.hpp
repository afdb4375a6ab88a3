// bitsandbytes' 4-bit entry points. Each exists once per type, with `void*` for the values.
#pragma once

#include <cstdint>

namespace rocd::impl::bitsandbytes {

/// cdequantize_blockwise_<type>_<format>
using Dequantize = void(const float* unused, const uint8_t* packed, const float* absmax,
                        void* values, int blocksize, int count, void* stream);

/// cgemm_4bit_inference_naive_<type>: one row of x, against `m` rows of weights.
using MatrixVector = void(int m, int n, int k, const void* x, const uint8_t* packed,
                          const float* absmax, const float* code_values, void* out, int lda,
                          int ldb, int ldc, int blocksize, void* stream);

/// cgemm_4bit_<type>, from 0.50. With nested scales, `absmax` is the second level.
using Matmul = void(const void* x, const uint8_t* packed, const float* absmax,
                    const uint8_t* absmax_codes, const float* absmax_map, const float* offset,
                    void* out, const void* bias, int m, int n, int k, int blocksize, int format,
                    void* stream);

inline constexpr int kFp4 = 1;
inline constexpr int kNf4 = 2;

}  // namespace rocd::impl::bitsandbytes
