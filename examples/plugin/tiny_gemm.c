/* A complete plug-in: plain loops for f32 matrices too small to be worth packing. Calls that it
 * declines go on to the next provider. */
#include <rocm_dispatch/provider.h>

#include <inttypes.h>
#include <stdio.h>

enum { kLargest = 8 };

static int32_t supports(const rocd_problem* problem, const char* arch, rocd_reason* reason) {
  (void)arch;
  const rocd_gemm_problem* gemm = &problem->as.gemm;
  if (gemm->m <= kLargest && gemm->n <= kLargest && gemm->k <= kLargest) return 1;
  if (reason != NULL) {
    snprintf(reason->code, sizeof(reason->code), "too_large");
    snprintf(reason->message, sizeof(reason->message),
             "M, N and K are %" PRId64 ", %" PRId64 " and %" PRId64 "; the limit is %d", gemm->m,
             gemm->n, gemm->k, kLargest);
  }
  return 0;
}

static float* element(const rocd_view* view, const int64_t batch[2], int64_t row, int64_t column) {
  const int64_t* stride = view->stride;
  return (float*)view->data + batch[0] * stride[0] + batch[1] * stride[1] + row * stride[2] +
         column * stride[3];
}

static void multiply(const rocd_gemm_problem* gemm, const int64_t batch[2]) {
  for (int64_t i = 0; i < gemm->m; ++i) {
    for (int64_t j = 0; j < gemm->n; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < gemm->k; ++k) {
        sum += (double)*element(&gemm->a, batch, i, k) * *element(&gemm->b, batch, k, j);
      }
      sum *= gemm->alpha;
      if (gemm->c.data != NULL) sum += gemm->beta * *element(&gemm->c, batch, i, j);
      *element(&gemm->out, batch, i, j) = (float)sum;
    }
  }
}

static rocd_status launch(const rocd_problem* problem, const rocd_launch* where,
                          rocd_reason* reason) {
  (void)where;
  (void)reason;
  const rocd_gemm_problem* gemm = &problem->as.gemm;
  int64_t batch[2];
  for (batch[0] = 0; batch[0] < gemm->batch[0]; ++batch[0]) {
    for (batch[1] = 0; batch[1] < gemm->batch[1]; ++batch[1]) multiply(gemm, batch);
  }
  return ROCD_OK;
}

const rocd_provider rocd_provider_v1 = {
    .struct_size = sizeof(rocd_provider),
    .manifest = {.name = "tiny-gemm",
                 .version = "1.0.0",
                 .device_type = ROCD_DEVICE_CPU,
                 .rank = ROCD_RANK_BUILTIN + 1,
                 .operations = ROCD_BIT(ROCD_OP_GEMM),
                 .types = ROCD_BIT(ROCD_TYPE_F32),
                 .features = ROCD_FEATURE_DETERMINISTIC},
    .supports = supports,
    .launch = launch,
};
