/* Calls every function, and checks the answers. Usage: program PLUGIN HOME */
#define _DEFAULT_SOURCE
#include <rocm_dispatch/rocm_dispatch.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, __LINE__, #condition)
#define OK(call) EXPECT((call) == ROCD_OK)

/* Each struct ends where memory does, so a library that assumes a longer one crashes. */
#define NEW(type, ...) \
  ((type*)at_end_of_memory(&(type){.struct_size = sizeof(type), __VA_ARGS__}, sizeof(type)))

#define TENSOR(values, type, ...)                                                     \
  (&(rocd_tensor){values, {ROCD_DEVICE_CPU, 0},                                       \
                  sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), ROCD_DTYPE_##type, \
                  (int64_t[]){__VA_ARGS__}, NULL, 0})

static const rocd_device cpu = {ROCD_DEVICE_CPU, 0};
static rocd_context* context;

static void expect(int holds, int line, const char* what) {
  if (holds) return;
  fprintf(stderr, "line %d: not so: %s\nlast error: %s\n", line, what, rocd_last_error());
  exit(1);
}

static void* at_end_of_memory(const void* value, size_t size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  return memcpy(pages + page - size, value, size);
}

static int are(const float* values, double first, double second) {
  return fabs(values[0] - first) < 1e-4 && fabs(values[1] - second) < 1e-4;
}

static int served_by(const char* provider) { return strcmp(rocd_last_provider(), provider) == 0; }

/* Frees the text. */
static int mentions(char* json, const char* words) {
  const int found = strstr(json, words) != NULL;
  rocd_string_free(json);
  return found;
}

static void count_message(void* user, rocd_log_level level, const char* message) {
  if (level > ROCD_LOG_OFF && level <= ROCD_LOG_TRACE && message[0] != '\0') ++*(int*)user;
}

static void run_in_turn(void* user, int32_t count, rocd_task_fn task, void* argument) {
  for (int32_t i = 0; i < count; ++i) task(argument, i);
  *(int*)user += count;
}

static void devices_and_memory(void) {
  int32_t count = 0;
  rocd_device_info* info = NEW(rocd_device_info, .flags = 0);
  OK(rocd_device_count(context, &count));
  OK(rocd_get_device_info(context, count - 1, info));
  EXPECT(info->struct_size == sizeof *info && info->device.type == ROCD_DEVICE_CPU);
  EXPECT(info->compute_units == 2 && info->wave_size == 0 && info->memory_bytes > 0);
  EXPECT(info->arch[0] != '\0' && strcmp(info->arch, info->physical_arch) == 0);
  EXPECT(count > 1 || (info->flags & ROCD_DEVICE_RECOMMENDED) != 0);

  void *memory = NULL, *stream = &count;
  OK(rocd_malloc(context, cpu, 5, &memory));
  OK(rocd_stream_create(context, cpu, &stream));
  OK(rocd_copy(context, memory, cpu, "text", cpu, 5, stream));
  OK(rocd_synchronize(context, cpu, stream));
  EXPECT(stream == NULL && strcmp(memory, "text") == 0);
  OK(rocd_stream_destroy(context, cpu, stream));
  OK(rocd_free(context, cpu, memory));
}

static void gemm(const char* provider) {
  float a[] = {1, 2, 3, 4}, b[] = {5, 6}, c[] = {1, -1}, out[2] = {0};
  rocd_gemm_args* args = NEW(rocd_gemm_args, .present = ROCD_GEMM_HAS_ALPHA,
      .options = NEW(rocd_call_options, .provider = provider),
      .a = TENSOR(a, F32, 2, 1, 2), .b = TENSOR(b, F32, 2, 1), .c = TENSOR(c, F32, 2, 1, 1),
      .out = TENSOR(out, F32, 2, 1, 1), .alpha = 2, .beta = 3);
  OK(rocd_gemm(context, args, NULL));
  EXPECT(are(out, 37, 75) && served_by(provider));

  char* json = NULL;
  OK(rocd_tune(context, ROCD_OP_GEMM, args, NULL,
               NEW(rocd_tune_options, .flags = ROCD_TUNE_DRY_RUN, .seconds = 1e-6), &json));
  EXPECT(mentions(json, strcmp(provider, "frozen") == 0 ? "the-same-again" : "median_ns"));

  args->b = NULL;
  EXPECT(rocd_gemm(context, args, NULL) == ROCD_INVALID_ARGUMENT);
  EXPECT(strlen(rocd_last_error()) > 0 && served_by(""));
}

/* The first query sees one key, and the second weighs the two as 1 to 3. */
static void attention(const char* provider) {
  const double log3 = log(3);
  float q[] = {0, (float)log3}, k[] = {0, 2}, v[] = {4, 8}, out[2] = {0}, lse[2] = {0};
  rocd_call_options* options = NEW(rocd_call_options, .provider = provider,
      .flags = ROCD_CALL_DETERMINISTIC | ROCD_CALL_NO_SCRATCH);
  rocd_attention_args* args = NEW(rocd_attention_args, .present = ROCD_ATTENTION_HAS_SCALE,
      .options = options, .q = TENSOR(q, F32, 1, 1, 2, 1), .k = TENSOR(k, F32, 1, 1, 2, 1),
      .v = TENSOR(v, F32, 1, 1, 2, 1), .out = TENSOR(out, F32, 1, 1, 2, 1),
      .lse = TENSOR(lse, F32, 1, 1, 2), .scale = 0.5f, .causal = ROCD_CAUSAL_TOP_LEFT);
  rocd_plan* plan = NEW(rocd_plan, .provider = NULL);
  OK(rocd_prepare(context, ROCD_OP_ATTENTION_FORWARD, args, NULL, plan));
  EXPECT(plan->struct_size == sizeof *plan && strcmp(plan->provider, provider) == 0);
  options->workspace_bytes = plan->workspace_bytes;
  OK(rocd_malloc(context, cpu, plan->workspace_bytes, &options->workspace));
  OK(rocd_attention_forward(context, args, NULL));
  EXPECT(are(out, 4, 7) && are(lse, 0, log(4)) && served_by(provider));
  OK(rocd_free(context, cpu, options->workspace));
  args->options = NULL;

  float dout[] = {1, 1}, dq[2] = {0}, dk[2] = {0}, dv[2] = {0};
  const rocd_attention_backward_args* backward = NEW(rocd_attention_backward_args, .forward = args,
      .dout = TENSOR(dout, F32, 1, 1, 2, 1), .dq = TENSOR(dq, F32, 1, 1, 2, 1),
      .dk = TENSOR(dk, F32, 1, 1, 2, 1), .dv = TENSOR(dv, F32, 1, 1, 2, 1));
  OK(rocd_attention_backward(context, backward, NULL));
  EXPECT(are(dq, 0, 0.75) && are(dk, -0.375 * log3, 0.375 * log3) && are(dv, 1.25, 0.75));

  int64_t step = 3;
  /* Whatever the mask, out is linear in v, and dv is its gradient. */
  args->dropout = NEW(rocd_dropout, .probability = 0.5f, .seed = 1, .offset = 2,
      .device_offset = TENSOR(&step, I64, 1));
  OK(rocd_attention_forward(context, args, NULL));
  EXPECT(args->dropout->mask_id != 0 && (are(out, 0, out[1]) || are(out, 8, out[1])));
  OK(rocd_attention_backward(context, backward, NULL));
  EXPECT(fabs(dv[0] * v[0] + dv[1] * v[1] - out[0] - out[1]) < 1e-4);
}

static void four_bit(void) {
  float weights[64], restored[64] = {0}, absmax[2] = {0}, x[32], bias[] = {1, 2}, out[2] = {0};
  unsigned char packed[32] = {0};
  for (int i = 0; i < 64; ++i) weights[i] = (i % 2 == 0 ? 1.0f : -1.0f) * (i < 32 ? 2 : 3);
  for (int i = 0; i < 32; ++i) x[i] = i % 2 == 0;
  weights[2] = 0;
  const rocd_quantized* quantized = NEW(rocd_quantized, .format = ROCD_FORMAT_NF4, .blocksize = 32,
      .packed = TENSOR(packed, U8, 32), .absmax = TENSOR(absmax, F32, 2));

  OK(rocd_quantize_4bit(context, NEW(rocd_quantize_4bit_args, .x = TENSOR(weights, F32, 2, 32),
      .out = quantized), NULL));
  EXPECT(packed[0] == 0xf0 && packed[1] == 0x70 && are(absmax, 2, 3));
  OK(rocd_dequantize_4bit(context, NEW(rocd_dequantize_4bit_args, .weights = quantized,
      .out = TENSOR(restored, F32, 2, 32)), NULL));
  EXPECT(memcmp(restored, weights, sizeof weights) == 0);
  OK(rocd_matmul_4bit(context, NEW(rocd_matmul_4bit_args, .x = TENSOR(x, F32, 1, 32),
      .weights = quantized, .bias = TENSOR(bias, F32, 2), .out = TENSOR(out, F32, 1, 2)), NULL));
  EXPECT(are(out, 31, 50));
}

/* One key is masked, and ALiBi weighs the other two as 1 to 2, beside a sink of weight 1. */
static void attention_options(void) {
  float q[] = {0}, k[] = {1, NAN, 1}, v[] = {4, NAN, 8}, out[2] = {0}, lse[1] = {0};
  float slope[] = {(float)log(2) / 2}, sink[] = {(float)log(0.5)};
  unsigned char mask[] = {1, 0, 1};
  rocd_attention_args* args = NEW(rocd_attention_args, .q = TENSOR(q, F32, 1, 1, 1, 1),
      .k = TENSOR(k, F32, 1, 1, 3, 1), .v = TENSOR(v, F32, 1, 1, 3, 1),
      .out = TENSOR(out, F32, 1, 1, 1, 1), .lse = TENSOR(lse, F32, 1, 1, 1),
      .sinks = TENSOR(sink, F32, 1), .mask = TENSOR(mask, BOOL, 3),
      .alibi_slopes = TENSOR(slope, F32, 1), .align = ROCD_CAUSAL_BOTTOM_RIGHT);
  OK(rocd_attention_forward(context, args, NULL));
  EXPECT(are(out, 5, 0));

  float dout[] = {1}, dq[1], dk[3], dv[3], dsinks[2] = {0};
  OK(rocd_attention_backward(context, NEW(rocd_attention_backward_args, .forward = args,
      .dout = TENSOR(dout, F32, 1, 1, 1, 1), .dq = TENSOR(dq, F32, 1, 1, 1, 1),
      .dk = TENSOR(dk, F32, 1, 1, 3, 1), .dv = TENSOR(dv, F32, 1, 1, 3, 1),
      .dsinks = TENSOR(dsinks, F32, 1)), NULL));
  EXPECT(are(dv, 0.25, 0) && are(dsinks, -1.25, 0));

  unsigned char k8[] = {0x38, 0x7f, 0x38}, v8[] = {0x48, 0x7f, 0x50}; /* The same values. */
  args->k = TENSOR(k8, E4M3FN, 1, 1, 3, 1);
  args->v = TENSOR(v8, E4M3FN, 1, 1, 3, 1);
  args->present = ROCD_ATTENTION_HAS_K_SCALE | ROCD_ATTENTION_HAS_V_SCALE;
  args->k_scale = 2, args->v_scale = 3;
  OK(rocd_attention_forward(context, args, NULL));
  EXPECT(are(out, 15, 0));
}

/* Two experts of one row each, whose values MXFP4 holds exactly. */
static void weights(const char* home) {
  float values[64], restored[32] = {0}, x[32], bias[] = {1, 2}, out[2] = {0};
  unsigned char codes[32] = {0}, scales[2] = {0};
  int32_t experts[] = {1, 0};
  for (int i = 0; i < 64; ++i) values[i] = (i % 2 == 0 ? 6.0f : -1.0f) * (i < 32 ? 1 : 4);
  for (int i = 0; i < 32; ++i) x[i] = 1;
  rocd_weights* w = NEW(rocd_weights, .format = ROCD_WEIGHTS_MXFP4, .expert_count = 2, .n = 1,
      .k = 32, .codes = TENSOR(codes, U8, 2, 1, 1, 16), .scales = TENSOR(scales, E8M0, 2, 1, 1));
  OK(rocd_quantize(context, NEW(rocd_quantize_args, .x = TENSOR(values, F32, 2, 1, 32), .out = w),
                   NULL));
  EXPECT(codes[0] == 0xa7 && scales[0] == 127 && scales[1] == 129);

  uint64_t bytes = 0;
  int64_t layout = 0;
  void* memory = NULL;
  OK(rocd_imported_size(w, &bytes, &layout));
  OK(rocd_malloc(context, cpu, bytes, &memory));
  const rocd_tensor* imported = TENSOR(memory, U8, (int64_t)bytes);
  OK(rocd_import_weights(context, NEW(rocd_import_weights_args, .weights = w, .out = imported),
                         NULL));
  w->codes = w->scales = NULL;
  w->imported = imported, w->layout = layout;
  OK(rocd_dequantize(context, NEW(rocd_dequantize_args, .weights = w,
      .out = TENSOR(restored, F32, 1, 32), .first_row = 1), NULL));
  EXPECT(memcmp(restored, values + 32, sizeof restored) == 0);
  const rocd_matmul_quantized_args* product = NEW(rocd_matmul_quantized_args,
      .x = TENSOR(x, F32, 1, 32), .weights = w, .bias = TENSOR(bias, F32, 2, 1),
      .experts = TENSOR(experts, I32, 1, 2), .out = TENSOR(out, F32, 1, 2, 1));
  OK(rocd_matmul_quantized(context, product, NULL));
  EXPECT(are(out, 322, 81));

  char path[4096];
  snprintf(path, sizeof path, "%s.%d.safetensors", home, (int)getpid());
  OK(rocd_save_case(context, ROCD_OP_MATMUL_QUANTIZED, product, NULL, path));
  EXPECT(remove(path) == 0);
  EXPECT(rocd_save_case(context, ROCD_OP_MATMUL_QUANTIZED, product, NULL, "/dev/null/case") ==
         ROCD_FILE_ERROR);
  OK(rocd_free(context, cpu, memory));
}

static void masked(const char* provider) {
  float q[] = {0, 0}, k[] = {1, 1}, v[] = {4, 8}, out[2] = {0};
  unsigned char mask[] = {0, 1, 1, 1};
  OK(rocd_attention_forward(context, NEW(rocd_attention_args,
      .options = NEW(rocd_call_options, .provider = provider), .q = TENSOR(q, F32, 1, 1, 2, 1),
      .k = TENSOR(k, F32, 1, 1, 2, 1), .v = TENSOR(v, F32, 1, 1, 2, 1),
      .out = TENSOR(out, F32, 1, 1, 2, 1), .mask = TENSOR(mask, BOOL, 2, 2)), NULL));
  EXPECT(are(out, 8, 6) && served_by(provider));
}

static void reports(void) {
  char* json = NULL;
  const rocd_tensor* wide = TENSOR(NULL, F32, 1, 1, 1, 512);
  OK(rocd_explain(context, ROCD_OP_ATTENTION_FORWARD,
                  NEW(rocd_attention_args, .q = wide, .k = wide, .v = wide, .out = wide), &json));
  EXPECT(strstr(json, "frozen_limit") != NULL && mentions(json, "Use a smaller head"));
  OK(rocd_describe(context, 0, &json));
  EXPECT(mentions(json, "\"frozen\""));
  OK(rocd_check(context, &cpu, "frozen", &json));
  EXPECT(strstr(json, "\"failed\"") == NULL && mentions(json, "\"passed\""));
}

int main(int count, char** arguments) {
  int early_messages = 0, messages = 0, tasks = 0;
  EXPECT(count == 3 && atoi(rocd_version()) == ROCD_VERSION_MAJOR);
  EXPECT(strcmp(rocd_status_name(ROCD_NOT_PREPARED), "ROCD_NOT_PREPARED") == 0);
  OK(rocd_context_create(NEW(rocd_context_options, .flags = ROCD_CONTEXT_IGNORE_ENVIRONMENT,
      .lib_path = arguments[1], .home = arguments[2], .hermetic = ROCD_ON, .num_threads = 2,
      .log_level = ROCD_LOG_DEBUG, .log = count_message, .log_user = &early_messages), &context));
  devices_and_memory();
  gemm("builtin-cpu");
  OK(rocd_set_log_callback(context, count_message, &messages));
  attention("builtin-cpu");
  attention_options();
  four_bit();
  weights(arguments[2]);

  OK(rocd_set_parallel_for(context, run_in_turn, &tasks, 2));
  gemm("frozen");
  attention("frozen");
  masked("frozen");
  reports();
  EXPECT(early_messages > 0 && messages > 0 && tasks > 0);
  OK(rocd_release_scratch(context));
  rocd_context_destroy(context);
  return 0;
}
