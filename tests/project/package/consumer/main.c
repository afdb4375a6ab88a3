/* Runs attention, GEMM and NF4 on the first device, and prints who served each. */
#include <rocm_dispatch/rocm_dispatch.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBlock = 64 };

static const rocd_device kHost = {ROCD_DEVICE_CPU, 0};
static const rocd_dtype kF32 = ROCD_DTYPE_F32;
static const rocd_dtype kU8 = ROCD_DTYPE_U8;
static const int64_t kSquare[] = {1, 1, 2, 2};

static void check(rocd_status status) {
  if (status == ROCD_OK) return;
  fprintf(stderr, "%s: %s\n", rocd_status_name(status), rocd_last_error());
  exit(EXIT_FAILURE);
}

static uint64_t bytes_of(const rocd_tensor* tensor) {
  uint64_t bytes = tensor->dtype.bits / 8;
  for (int32_t i = 0; i < tensor->ndim; ++i) bytes *= (uint64_t)tensor->shape[i];
  return bytes;
}

static rocd_tensor make(rocd_device device, rocd_dtype dtype, int32_t ndim, const int64_t* shape,
                        const float* values) {
  rocd_tensor tensor = {.device = device, .ndim = ndim, .dtype = dtype, .shape = shape};
  check(rocd_malloc(NULL, device, bytes_of(&tensor), &tensor.data));
  if (values) check(rocd_copy(NULL, tensor.data, device, values, kHost, bytes_of(&tensor), NULL));
  check(rocd_synchronize(NULL, device, NULL));
  return tensor;
}

static void expect(const char* operation, const rocd_tensor* out, const float* wanted) {
  float got[4];
  printf("%s by %s\n", operation, rocd_last_provider());
  check(rocd_copy(NULL, got, kHost, out->data, out->device, bytes_of(out), NULL));
  check(rocd_synchronize(NULL, out->device, NULL));
  for (uint64_t i = 0; i < bytes_of(out) / sizeof(float); ++i) {
    if (got[i] - wanted[i] < 1e-4f && wanted[i] - got[i] < 1e-4f) continue;
    fprintf(stderr, "%s gave %g, not %g\n", operation, got[i], wanted[i]);
    exit(EXIT_FAILURE);
  }
}

/* With q zero, each row is the mean of the values that it sees. */
static void attention(rocd_device device) {
  const rocd_tensor q = make(device, kF32, 4, kSquare, (const float[]){0, 0, 0, 0});
  const rocd_tensor kv = make(device, kF32, 4, kSquare, (const float[]){1, 2, 3, 4});
  const rocd_tensor out = make(device, kF32, 4, kSquare, NULL);
  rocd_attention_args args = {.struct_size = sizeof args, .q = &q, .k = &kv, .v = &kv, .out = &out};
  args.causal = ROCD_CAUSAL_TOP_LEFT;
  check(rocd_attention_forward(NULL, &args, NULL));
  expect("attention", &out, (const float[]){1, 2, 2, 3});
}

static void gemm(rocd_device device) {
  const rocd_tensor a = make(device, kF32, 4, kSquare, (const float[]){1, 2, 3, 4});
  const rocd_tensor out = make(device, kF32, 4, kSquare, NULL);
  const rocd_gemm_args args = {.struct_size = sizeof args, .a = &a, .b = &a, .out = &out};
  check(rocd_gemm(NULL, &args, NULL));
  expect("gemm", &out, (const float[]){7, 10, 15, 22});
}

/* NF4 holds 2 and -2 exactly when they are the largest, so the row times itself is 4 * 64. */
static void nf4(rocd_device device) {
  const int64_t row[] = {1, kBlock}, half[] = {kBlock / 2}, one[] = {1, 1};
  float values[kBlock];
  for (int i = 0; i < kBlock; ++i) values[i] = i % 3 ? 2 : -2;
  const rocd_tensor x = make(device, kF32, 2, row, values), out = make(device, kF32, 2, one, NULL);
  const rocd_tensor packed = make(device, kU8, 1, half, NULL);
  const rocd_tensor absmax = make(device, kF32, 1, one, NULL);
  const rocd_quantized w = {sizeof w, ROCD_FORMAT_NF4, kBlock, &packed, &absmax};
  const rocd_quantize_4bit_args quantize = {.struct_size = sizeof quantize, .x = &x, .out = &w};
  check(rocd_quantize_4bit(NULL, &quantize, NULL));
  const rocd_matmul_4bit_args args = {
      .struct_size = sizeof args, .x = &x, .weights = &w, .out = &out};
  check(rocd_matmul_4bit(NULL, &args, NULL));
  expect("nf4", &out, (const float[]){4 * kBlock});
}

int main(void) {
  rocd_device_info info = {.struct_size = sizeof info};
  check(rocd_get_device_info(NULL, 0, &info));
  attention(info.device);
  gemm(info.device);
  nf4(info.device);
  return EXIT_SUCCESS;
}
