/* A C host in trouble, which loads the library late, as plug-in hosts do. Each mode exits 0 if the
 * host lives and its answers are right. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <rocm_dispatch/rocm_dispatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kSide = 256, kWrongAnswer = 100 };

static void* library;
static long number;

#define CALL(name) ((__typeof__(name)*)dlsym(library, #name))

static __typeof__(rocd_gemm)* gemm;
static __typeof__(rocd_last_error)* last_error;

static rocd_tensor tensor(void* data, rocd_dtype dtype, int32_t ndim, const int64_t* shape) {
  return (rocd_tensor){data, {ROCD_DEVICE_CPU, 0}, ndim, dtype, shape, NULL, 0};
}

static const rocd_dtype f32 = ROCD_DTYPE_F32, u8 = ROCD_DTYPE_U8;
static float ones[kSide * kSide], results[4][kSide * kSide];

/* Large enough for several threads. */
static int multiply(void) {
  const int64_t shape[] = {kSide, kSide};
  const rocd_tensor in = tensor(ones, f32, 2, shape), out = tensor(results[0], f32, 2, shape);
  const rocd_gemm_args args = {.struct_size = sizeof args, .a = &in, .b = &in, .out = &out};
  const rocd_status status = gemm(NULL, &args, NULL);
  return status != ROCD_OK ? status : results[0][kSide * kSide - 1] == kSide ? 0 : kWrongAnswer;
}

static int attend(int64_t rows) {
  const int64_t shape[] = {1, 1, rows, 64};
  static float lse_values[kSide];
  const rocd_tensor in = tensor(ones, f32, 4, shape), lse = tensor(lse_values, f32, 3, shape);
  rocd_tensor out[4];
  for (int i = 0; i < 4; ++i) out[i] = tensor(results[i], f32, 4, shape);
  const rocd_attention_args forward = {sizeof forward, 0, NULL, &in, &in, &in, out, &lse};
  const rocd_attention_backward_args backward = {sizeof backward, 0,       NULL,   &forward, &in,
                                                 out + 1,         out + 2, out + 3};
  return CALL(rocd_attention_forward)(NULL, &forward, NULL) ||
         CALL(rocd_attention_backward)(NULL, &backward, NULL) || fabsf(results[3][0] - 1) > 1e-4F;
}

static int use_4bit(int64_t rows) {
  const int64_t count = (int64_t)kSide * kSide, bytes = count / 2, blocks = count / 64;
  const int64_t shape[] = {rows, kSide};
  const rocd_tensor packed = tensor(results[1], u8, 1, &bytes);
  const rocd_tensor absmax = tensor(results[2], f32, 1, &blocks);
  const rocd_tensor in = tensor(ones, f32, 1, &count), back = tensor(results[3], f32, 1, &count);
  const rocd_tensor x = tensor(ones, f32, 2, shape), out = tensor(results[0], f32, 2, shape);
  const rocd_quantized weights = {sizeof weights, ROCD_FORMAT_NF4, 64, &packed, &absmax};
  const rocd_quantize_4bit_args quantize = {sizeof quantize, 0, NULL, &in, &weights};
  const rocd_dequantize_4bit_args dequantize = {sizeof dequantize, 0, NULL, &weights, &back};
  const rocd_matmul_4bit_args product = {sizeof product, 0, NULL, &x, &weights, NULL, &out};
  return CALL(rocd_quantize_4bit)(NULL, &quantize, NULL) ||
         CALL(rocd_dequantize_4bit)(NULL, &dequantize, NULL) ||
         CALL(rocd_matmul_4bit)(NULL, &product, NULL) || fabsf(results[0][0] - kSide) > 0.01F;
}

static int outcome = kWrongAnswer;

static void* use_everything(void* unused) {
  rocd_context* context = NULL;
  char* json = NULL;
  outcome = multiply() || attend(1) || attend(kSide) || use_4bit(1) || use_4bit(kSide) ||
            gemm(NULL, NULL, NULL) != ROCD_INVALID_ARGUMENT ||
            CALL(rocd_context_create)(NULL, &context) || CALL(rocd_describe)(context, 0, &json);
  CALL(rocd_string_free)(json);
  CALL(rocd_context_destroy)(context);
  return unused;
}

static void* in_thread(void* (*body)(void*), size_t stack_bytes) {
  pthread_attr_t attributes;
  pthread_t thread;
  void* result = NULL;
  pthread_attr_init(&attributes);
  if (stack_bytes != 0) pthread_attr_setstacksize(&attributes, stack_bytes);
  if (pthread_create(&thread, &attributes, body, NULL) != 0) exit(kWrongAnswer);
  pthread_join(thread, &result);
  return result;
}

/* The request is pending throughout, so the first cancellation point that is open acts on it. */
static void* cancelled(void* unused) {
  pthread_cancel(pthread_self());
  use_everything(unused);
  pthread_testcancel();
  return unused;
}

static void limit_address_space(long spare_kib) {
  char pages[64] = "";
  FILE* file = fopen("/proc/self/statm", "re");
  if (file == NULL || fgets(pages, sizeof pages, file) == NULL) exit(kWrongAnswer);
  fclose(file);
  const struct rlimit limit = {strtol(pages, NULL, 10) * getpagesize() + spare_kib * 1024,
                               RLIM_INFINITY};
  setrlimit(RLIMIT_AS, &limit);
}

/* Leaves `number` bytes of the heap. A refusal must throw, which a new thread has yet to do. */
static void* starved(void* unused) {
  void* spare = malloc(number);
  limit_address_space(0);
  static void* volatile hoard;
  for (size_t bytes = 1 << 20; bytes >= 8; bytes /= 2) {
    while ((hoard = malloc(bytes)) != NULL) continue; /* NOLINT(clang-analyzer-unix.Malloc) */
  }
  free(spare);
  const int status = multiply();
  const int refusal = gemm(NULL, NULL, NULL);
  const int explained = refusal != ROCD_OUT_OF_MEMORY || strstr(last_error(), "memory") != NULL;
  _exit(!((status == ROCD_OK || status == ROCD_OUT_OF_MEMORY) && refusal != ROCD_OK && explained));
  return unused;
}

static void* first_call(void* done) {
  outcome = multiply();
  __atomic_store_n((int*)done, 1, __ATOMIC_RELEASE);
  return done;
}

static int fork_throughout_first_call(void) {
  int done = 0, failed = 0, status = 0;
  pthread_t thread;
  pthread_create(&thread, NULL, first_call, &done);
  for (int children = 0; children < 30 && !__atomic_load_n(&done, __ATOMIC_ACQUIRE); ++children) {
    usleep(number);
    if (fork() != 0) continue;
    alarm(60);
    _exit(multiply());
  }
  while (wait(&status) > 0) failed |= status != 0;
  pthread_join(thread, NULL);
  return failed || outcome != 0;
}

static int write_to_closed_pipe(void) {
  int ends[2];
  if (pipe(ends) != 0 || close(ends[0]) != 0 || dup2(ends[1], STDERR_FILENO) < 0) return 1;
  setvbuf(stderr, NULL, (int)number, BUFSIZ);
  return multiply();
}

static int write_past_limit(void) {
  const struct rlimit limit = {number, RLIM_INFINITY};
  if (freopen("log", "w", stderr) == NULL) return 1;
  setrlimit(RLIMIT_FSIZE, &limit);
  use_everything(NULL);
  return outcome;
}

int main(int argc, char** argv) {
  library = argc == 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (library == NULL) return kWrongAnswer;
  const char* mode = argv[2];
  number = strtol(argv[3], NULL, 10);
  gemm = CALL(rocd_gemm);
  last_error = CALL(rocd_last_error);
  signal(SIGPIPE, SIG_DFL);
  signal(SIGXFSZ, SIG_DFL);
  for (int i = 0; i < kSide * kSide; ++i) ones[i] = 1;

  if (strcmp(mode, "pipe") == 0) return write_to_closed_pipe();
  if (strcmp(mode, "file-size") == 0) return write_past_limit();
  if (strcmp(mode, "cancel") == 0) return in_thread(cancelled, 0) != PTHREAD_CANCELED || outcome;
  if (strcmp(mode, "fork") == 0) return fork_throughout_first_call();
  if (strcmp(mode, "stack") == 0) return in_thread(use_everything, number) != NULL || outcome;
  if (strcmp(mode, "heap") == 0) return multiply() || in_thread(starved, 0) == NULL;
  if (strcmp(mode, "address-space") == 0) limit_address_space(number);
  return multiply();
}
