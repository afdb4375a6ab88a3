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

int standin_hipblas_gemm(RocblasHandle* handle, const standin::Gemm* gemm) {
  return standin_rocblas_gemm(handle, gemm);
}
