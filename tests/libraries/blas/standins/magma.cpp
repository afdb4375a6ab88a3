// A stand-in for MAGMA's HIP build, with STANDIN_INT as magma_int_t. Like the real one, it tells
// its caller of no error. STANDIN_MAGMA_FAULT=init makes magma_init fail.
#include <atomic>
#include <cstdio>

#include "libraries/blas/standins/rocblas.hpp"

using Int = STANDIN_INT;

struct MagmaQueue {
  void* stream;
  RocblasHandle* hipblas;
  bool owns_hipblas;
  void* pointer_arrays = nullptr;
};

namespace {

using standin::Type;

constexpr int64_t kPointerArrayBytes = 3 * sizeof(void*) * 65534;

std::atomic<int> init_count = 0;  // The real one is behind a mutex.

/// Sizes are narrowed to `int` on their way to the kernels, at either width.
int narrow(int64_t value) { return static_cast<int>(value); }

standin::Gemm describe(Type type, int trans_a, int trans_b, Int m, Int n, Int k, double alpha,
                       const void* a, Int lda, const void* b, Int ldb, double beta, void* c,
                       Int ldc) {
  if (init_count == 0) standin::abort_with("MAGMA is not initialised");
  return {type,
          narrow(m),
          narrow(n),
          narrow(k),
          1,
          alpha,
          beta,
          {a, narrow(lda), 0, trans_a},
          {b, narrow(ldb), 0, trans_b},
          {c, narrow(ldc)},
          {c, narrow(ldc)}};
}

void run_batched(standin::Gemm gemm, Int stride_a, Int stride_b, Int stride_c, Int batch,
                 MagmaQueue* queue) {
  if (queue->pointer_arrays == nullptr &&
      hipMalloc(&queue->pointer_arrays, kPointerArrayBytes) != 0) {
    standin::abort_with("Assertion `ptrArray__ != NULL' failed");
  }
  if (!gemm.valid()) {
    std::puts("On entry to magmablas_gemm_batched_core, a parameter had an illegal value");
    return;
  }
  if (gemm.k == 0) return;
  gemm.batch = batch;
  gemm.a.stride = narrow(stride_a);
  gemm.b.stride = narrow(stride_b);
  gemm.c.stride = gemm.d.stride = narrow(stride_c);
  standin::launch(queue->stream, [gemm, arrays = queue->pointer_arrays] {
    standin::touch(arrays, kPointerArrayBytes, "MAGMA's pointer arrays");
    gemm();
  });
}

}  // namespace

STANDIN_EXPORT Int magma_init() {
  const bool first = init_count++ == 0;
  return first && standin::variable("STANDIN_MAGMA_FAULT") == "init" ? -116 : 0;
}

STANDIN_EXPORT Int magma_finalize() {
  --init_count;
  return 0;
}

STANDIN_EXPORT void magma_version(Int* major, Int* minor, Int* micro) {
  *major = 2;
  *minor = 9;
  *micro = 0;
}

STANDIN_EXPORT void magma_queue_create_from_hip_internal(Int device, void* stream,
                                                         RocblasHandle* hipblas, void*,
                                                         MagmaQueue** queue, const char*,
                                                         const char*, int) {
  hipSetDevice(narrow(device));
  *queue = new MagmaQueue{stream, hipblas, hipblas == nullptr};
  if (hipblas == nullptr) hipblasCreate(&(*queue)->hipblas);
  hipblasSetStream((*queue)->hipblas, stream);
}

STANDIN_EXPORT void magma_queue_destroy_internal(MagmaQueue* queue, const char*, const char*, int) {
  if (queue->owns_hipblas) hipblasDestroy(queue->hipblas);
  hipFree(queue->pointer_arrays);
  delete queue;
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define DEFINE_GEMMS(letter, T, type)                                                              \
  STANDIN_EXPORT void magma_##letter##gemm(int trans_a, int trans_b, Int m, Int n, Int k, T alpha, \
                                           const T* a, Int lda, const T* b, Int ldb, T beta, T* c, \
                                           Int ldc, MagmaQueue* queue) {                           \
    const auto gemm =                                                                              \
        describe(type, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);            \
    standin_hipblas_gemm(queue->hipblas, &gemm);                                                   \
  }                                                                                                \
  STANDIN_EXPORT void magmablas_##letter##gemm_batched_strided(                                    \
      int trans_a, int trans_b, Int m, Int n, Int k, T alpha, const T* a, Int lda, Int stride_a,   \
      const T* b, Int ldb, Int stride_b, T beta, T* c, Int ldc, Int stride_c, Int batch,           \
      MagmaQueue* queue) {                                                                         \
    run_batched(describe(type, trans_a, trans_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc),    \
                stride_a, stride_b, stride_c, batch, queue);                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_GEMMS(s, float, Type::f32)
DEFINE_GEMMS(d, double, Type::f64)
