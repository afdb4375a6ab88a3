/* A stand-in for the CPU BLAS builds that CI lacks. STANDIN_INT is its integer, STANDIN_PREFIX and
 * STANDIN_SUFFIX surround its names, and STANDIN_MARKER is the export that tells its family. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))
#define GLUE(prefix, name, suffix) prefix##name##suffix
#define SPELL(prefix, name, suffix) GLUE(prefix, name, suffix)
#define NAME(name) SPELL(STANDIN_PREFIX, name, STANDIN_SUFFIX)

typedef STANDIN_INT Int;

EXPORT void STANDIN_MARKER(void) {}
EXPORT void sgemm_(void) {}

EXPORT Int bli_thread_get_num_threads(void) {
  const char* count = getenv("BLIS_NUM_THREADS");
  return count != NULL ? (Int)strtol(count, NULL, 10) : -1;
}

static void require(int condition) {
  if (condition) return;
  fputs("Parameter to routine cblas_gemm was incorrect\n", stderr);
  exit(255);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type. */
#define DEFINE_GEMM(name, T)                                                                 \
  EXPORT void NAME(name)(int layout, int trans_a, int trans_b, Int m, Int n, Int k, T alpha, \
                         const T* a, Int lda, const T* b, Int ldb, T beta, T* c, Int ldc) {  \
    require(layout == 102 && m > 0 && n > 0 && k > 0 && ldc >= m);                           \
    require(lda >= (trans_a == 111 ? m : k) && ldb >= (trans_b == 111 ? k : n));             \
    for (Int j = 0; j < n; ++j) {                                                            \
      for (Int i = 0; i < m; ++i) {                                                          \
        double sum = 0;                                                                      \
        for (Int l = 0; l < k; ++l) {                                                        \
          sum += (double)a[trans_a == 111 ? i + l * lda : l + i * lda] *                     \
                 b[trans_b == 111 ? l + j * ldb : j + l * ldb];                              \
        }                                                                                    \
        c[i + j * ldc] = (T)(alpha * sum + (beta == 0 ? 0 : beta * c[i + j * ldc]));         \
      }                                                                                      \
    }                                                                                        \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_GEMM(cblas_sgemm, float)
DEFINE_GEMM(cblas_dgemm, double)
