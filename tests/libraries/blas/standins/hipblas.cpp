// A stand-in for hipBLAS, which like the real one only forwards to rocBLAS.
#include "libraries/blas/standins/rocblas.hpp"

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

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define DEFINE_GEMM(name, T, type)                                                                 \
  STANDIN_EXPORT int name(RocblasHandle* handle, int trans_a, int trans_b, int m, int n, int k,    \
                          const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, \
                          T* c, int ldc) {                                                         \
    const standin::Gemm gemm{                                                                      \
        type,     m,       n, k, 1, *alpha, *beta, {a, lda, 0, trans_a}, {b, ldb, 0, trans_b},     \
        {c, ldc}, {c, ldc}};                                                                       \
    return standin_rocblas_gemm(handle, &gemm);                                                    \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_GEMM(hipblasSgemm, float, standin::Type::f32)
DEFINE_GEMM(hipblasDgemm, double, standin::Type::f64)

int standin_hipblas_gemm(RocblasHandle* handle, const standin::Gemm* gemm) {
  return standin_rocblas_gemm(handle, gemm);
}
