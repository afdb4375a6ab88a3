// A stand-in for hipBLAS, which like the real one only forwards to rocBLAS.
#include "blas/standins/rocblas.hpp"

int hipblasCreate(RocblasHandle** handle) {
  int device = 0;
  return hipGetDevice(&device) != 0 ? 1 : rocblas_create_handle(handle);
}

int hipblasDestroy(RocblasHandle* handle) { return rocblas_destroy_handle(handle); }

int hipblasSetStream(RocblasHandle* handle, void* stream) {
  return rocblas_set_stream(handle, stream);
}

STANDIN_EXPORT int hipblasSetAtomicsMode(RocblasHandle* handle, int mode) {
  return rocblas_set_atomics_mode(handle, mode);
}

STANDIN_EXPORT int hipblasSgemm(RocblasHandle* handle, int trans_a, int trans_b, int m, int n,
                                int k, const float* alpha, const float* a, int lda, const float* b,
                                int ldb, const float* beta, float* c, int ldc) {
  const standin::Gemm gemm{
      standin::Type::f32,   m,        n,       k, 1, *alpha, *beta, {a, lda, 0, trans_a},
      {b, ldb, 0, trans_b}, {c, ldc}, {c, ldc}};
  return standin_rocblas_gemm(handle, &gemm);
}

int standin_hipblas_gemm(RocblasHandle* handle, const standin::Gemm* gemm) {
  return standin_rocblas_gemm(handle, gemm);
}
