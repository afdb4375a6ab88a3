/* A plug-in for f32 GEMM and attention that uses every entry of the table. */
#include <rocm_dispatch/provider.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

#define AT(view, a, b, c, d)                                                                 \
  ((float*)(view).data)[(a) * (view).stride[0] + (b) * (view).stride[1] + (c) * (view).stride[2] + \
                        (d) * (view).stride[3]]

enum { kLargestHead = 256 };

typedef struct Job {
  const rocd_problem* problem;
  const rocd_launch* launch;
} Job;

static void multiply(void* argument, int32_t index) {
  const rocd_gemm_problem* p = &((const Job*)argument)->problem->as.gemm;
  const int64_t outer = index / p->batch[1], inner = index % p->batch[1];
  for (int64_t i = 0; i < p->m; ++i) {
    for (int64_t j = 0; j < p->n; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < p->k; ++k) {
        sum += (double)AT(p->a, outer, inner, i, k) * AT(p->b, outer, inner, k, j);
      }
      const double added = p->c.data != NULL ? p->beta * AT(p->c, outer, inner, i, j) : 0;
      AT(p->out, outer, inner, i, j) = (float)(p->alpha * sum + added);
    }
  }
}

static int sees(const rocd_attention_problem* p, int64_t b, int64_t h, int64_t query, int64_t key) {
  const int64_t* step = p->mask.stride;
  const char* mask = p->mask.data;
  if (mask != NULL && !mask[b * step[0] + h * step[1] + query * step[2] + key * step[3]]) return 0;
  const int64_t diagonal = query + (p->bottom_right ? p->seq_k - p->seq_q : 0);
  return (p->window_left == ROCD_WINDOW_OPEN || key >= diagonal - p->window_left) &&
         (p->window_right == ROCD_WINDOW_OPEN || key <= diagonal + p->window_right);
}

static void attend(void* argument, int32_t index) {
  const Job* job = argument;
  const rocd_attention_problem* p = &job->problem->as.attention;
  const int64_t b = index / p->heads_q, h = index % p->heads_q, kv = h / (p->heads_q / p->heads_k);
  double* scores = (double*)job->launch->workspace + index * p->seq_k;
  for (int64_t i = 0; i < p->seq_q; ++i) {
    double largest = -INFINITY, total = 0;
    for (int64_t j = 0; j < p->seq_k; ++j) {
      double dot = 0;
      for (int64_t d = 0; d < p->dim; ++d) dot += (double)AT(p->q, b, h, i, d) * AT(p->k, b, kv, j, d);
      scores[j] = sees(p, b, h, i, j) ? p->scale * dot : -INFINITY;
      largest = fmax(largest, scores[j]);
    }
    for (int64_t j = 0; j < p->seq_k; ++j) {
      total += scores[j] = sees(p, b, h, i, j) ? exp(scores[j] - largest) : 0;
    }
    for (int64_t d = 0; d < p->dim_v; ++d) {
      double sum = 0;
      for (int64_t j = 0; j < p->seq_k; ++j) {
        if (scores[j] != 0) sum += scores[j] * AT(p->v, b, kv, j, d);
      }
      AT(p->out, b, h, i, d) = total > 0 ? (float)(sum / total) : 0;
    }
    if (p->lse.data != NULL) AT(p->lse, b, h, i, 0) = (float)(largest + log(total));
  }
}

static int32_t supports(const rocd_problem* problem, const char* arch, rocd_reason* reason) {
  if (problem->op == ROCD_OP_GEMM || problem->as.attention.dim <= kLargestHead) return 1;
  if (reason != NULL) {
    snprintf(reason->code, sizeof reason->code, "frozen_limit");
    snprintf(reason->message, sizeof reason->message, "the head is too large for %s", arch);
    snprintf(reason->fix, sizeof reason->fix, "Use a smaller head");
  }
  return 0;
}

static uint64_t workspace_bytes(const rocd_problem* problem, const rocd_launch* launch) {
  const rocd_attention_problem* p = &problem->as.attention;
  (void)launch;
  return problem->op == ROCD_OP_GEMM ? 0 : p->batch * p->heads_q * p->seq_k * sizeof(double);
}

static rocd_status prepare(const rocd_problem* problem, const rocd_launch* launch,
                           rocd_reason* reason) {
  if (problem->struct_size >= sizeof *problem && launch->struct_size >= sizeof *launch &&
      problem->type == ROCD_TYPE_F32 && launch->device.type == ROCD_DEVICE_CPU &&
      launch->flags == 0 && launch->threads >= 1 && strlen(launch->arch) > 0) {
    return ROCD_OK;
  }
  snprintf(reason->message, sizeof reason->message, "the launch is not as provider.h says");
  return ROCD_LAUNCH_FAILED;
}

static rocd_status launch(const rocd_problem* problem, const rocd_launch* launch,
                          rocd_reason* reason) {
  Job job = {problem, launch};
  if (prepare(problem, launch, reason) != ROCD_OK) return ROCD_LAUNCH_FAILED;
  if (launch->workspace_bytes < workspace_bytes(problem, launch)) return ROCD_OUT_OF_MEMORY;
  const int is_gemm = problem->op == ROCD_OP_GEMM;
  const int64_t tasks = is_gemm ? problem->as.gemm.batch[0] * problem->as.gemm.batch[1]
                                : problem->as.attention.batch * problem->as.attention.heads_q;
  launch->parallel_for(launch->parallel_for_user, (int32_t)tasks, is_gemm ? multiply : attend, &job);
  return ROCD_OK;
}

static const char* variant_name(const rocd_problem* problem, const char* arch, int32_t variant) {
  (void)problem;
  (void)arch;
  return variant == 1 ? "the-same-again" : NULL;
}

const rocd_provider rocd_provider_v1 = {
    .struct_size = sizeof(rocd_provider),
    .manifest = {.name = "frozen",
                 .version = "1.1",
                 .device_type = ROCD_DEVICE_CPU,
                 .rank = ROCD_RANK_VENDOR,
                 .operations = ROCD_BIT(ROCD_OP_GEMM) | ROCD_BIT(ROCD_OP_ATTENTION_FORWARD),
                 .types = ROCD_BIT(ROCD_TYPE_F32),
                 .features = ROCD_FEATURE_DETERMINISTIC | ROCD_FEATURE_MASK |
                             ROCD_FEATURE_BOOL_MASK},
    .supports = supports,
    .workspace_bytes = workspace_bytes,
    .prepare = prepare,
    .launch = launch,
    .variant_name = variant_name,
};
