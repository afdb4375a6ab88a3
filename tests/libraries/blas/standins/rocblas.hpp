// The stand-in rocBLAS and hipBLAS, as the stand-ins that link them see them.
#pragma once

#include <cstdint>

#include "libraries/blas/standins/vendor.hpp"

struct RocblasHandle;

STANDIN_EXPORT int rocblas_create_handle(RocblasHandle** handle);
STANDIN_EXPORT int rocblas_destroy_handle(RocblasHandle* handle);
STANDIN_EXPORT int rocblas_set_stream(RocblasHandle* handle, void* stream);
STANDIN_EXPORT int rocblas_set_atomics_mode(RocblasHandle* handle, int mode);
STANDIN_EXPORT int standin_rocblas_gemm(RocblasHandle* handle, const standin::Gemm* gemm);

STANDIN_EXPORT int hipblasCreate(RocblasHandle** handle);
STANDIN_EXPORT int hipblasDestroy(RocblasHandle* handle);
STANDIN_EXPORT int hipblasSetStream(RocblasHandle* handle, void* stream);
STANDIN_EXPORT int standin_hipblas_gemm(RocblasHandle* handle, const standin::Gemm* gemm);
