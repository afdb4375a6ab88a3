/* rocm_dispatch: attention, GEMM and quantized products on whichever AMD GPU, or CPU, is present.
 *
 * Rules for the whole interface:
 *  - Every function is thread-safe, and none throws, prints a result, exits or aborts.
 *  - A NULL context means the process default, which is configured by the environment.
 *  - Zero a struct, set `struct_size` to its sizeof, then set what you need. A zero field is
 *    absent; where zero is a real value, a bit in `present` says that it is given.
 *  - Where the library fills in a struct, it sets `struct_size` to the size that it filled.
 *  - No function acts on pthread_cancel. A call on the CPU needs 32 KiB of stack.
 *  - The library keeps no pointer to an argument struct, tensor description or string.
 *  - GPU work is asynchronous on `stream`, a hipStream_t. CPU work ignores `stream` and is complete
 *    on return.
 *  - A program built against this header runs with every later 1.x. Those may add functions, append
 *    fields and return new statuses, so treat any status but ROCD_OK as a failure.
 */
#ifndef ROCM_DISPATCH_ROCM_DISPATCH_H
#define ROCM_DISPATCH_ROCM_DISPATCH_H

#include <stdint.h>

#define ROCD_VERSION_MAJOR 1
#define ROCD_VERSION_MINOR 1
#define ROCD_VERSION_PATCH 0

#define ROCD_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status -------------------------------------------------------------------------------- */

typedef int32_t rocd_status;
enum {
  ROCD_OK = 0,
  ROCD_INVALID_ARGUMENT = 1, /* The call or a setting is wrong. Nothing was written. */
  ROCD_UNSUPPORTED = 2,      /* Valid, but no permitted provider serves it. Nothing was written. */
  ROCD_NO_DEVICE = 3,        /* No such GPU, or no usable HIP runtime. Nothing was written. */
  ROCD_OUT_OF_MEMORY = 4,    /* On the host or the device. Nothing was written. */
  ROCD_NOT_PREPARED = 5,     /* The stream is capturing; call rocd_prepare before the capture. */
  ROCD_LAUNCH_FAILED = 6,    /* A provider failed part-way. Outputs are undefined. */
  ROCD_RUNTIME_ERROR = 7,    /* HIP or the operating system reported an error. */
  ROCD_INTERNAL_ERROR = 8,
  ROCD_FILE_ERROR = 9 /* A file could not be written, and errno says why. */
};

/* The library's version, "major.minor.patch". */
ROCD_API const char* rocd_version(void);

/* The enumerator's name, such as "ROCD_UNSUPPORTED". Never NULL. */
ROCD_API const char* rocd_status_name(rocd_status status);

/* Why this thread's latest failing call failed; "" before any has. Valid until the next failure. */
ROCD_API const char* rocd_last_error(void);

/* The provider that served this thread's latest operation; "" if that failed or had no work to do.
 * Valid for the life of the process. */
ROCD_API const char* rocd_last_provider(void);

/* ---- Tensors, with the layout and constants of DLPack's DLTensor --------------------------- */

enum { ROCD_DEVICE_CPU = 1, ROCD_DEVICE_ROCM = 10 };

typedef struct rocd_device {
  int32_t type; /* ROCD_DEVICE_* */
  int32_t id;   /* HIP's ordinal; 0 for the CPU. */
} rocd_device;

enum {
  ROCD_CODE_INT = 0,
  ROCD_CODE_UINT = 1,
  ROCD_CODE_FLOAT = 2,
  ROCD_CODE_BFLOAT = 4,
  ROCD_CODE_BOOL = 6,
  ROCD_CODE_E4M3FN = 10,
  ROCD_CODE_E8M0 = 14
};

typedef struct rocd_dtype {
  uint8_t code; /* ROCD_CODE_* */
  uint8_t bits;
  uint16_t lanes; /* Always 1. */
} rocd_dtype;

/* Initialisers: `rocd_dtype half = ROCD_DTYPE_F16;` */
/* clang-format off */
#define ROCD_DTYPE_F64  {ROCD_CODE_FLOAT, 64, 1}
#define ROCD_DTYPE_F32  {ROCD_CODE_FLOAT, 32, 1}
#define ROCD_DTYPE_F16  {ROCD_CODE_FLOAT, 16, 1}
#define ROCD_DTYPE_BF16 {ROCD_CODE_BFLOAT, 16, 1}
#define ROCD_DTYPE_I64  {ROCD_CODE_INT, 64, 1}
#define ROCD_DTYPE_I32  {ROCD_CODE_INT, 32, 1}
#define ROCD_DTYPE_U8   {ROCD_CODE_UINT, 8, 1}
#define ROCD_DTYPE_BOOL {ROCD_CODE_BOOL, 8, 1}
#define ROCD_DTYPE_E4M3FN {ROCD_CODE_E4M3FN, 8, 1}
#define ROCD_DTYPE_E8M0   {ROCD_CODE_E8M0, 8, 1}
/* clang-format on */

#define ROCD_MAX_RANK 8

/* Inputs may have any non-negative strides. An output may overlap neither itself nor another
 * operand. All tensors of a call are on one device, where the work then runs. */
typedef struct rocd_tensor {
  void* data; /* May be NULL if the tensor is empty, and for rocd_explain and rocd_prepare. */
  rocd_device device;
  int32_t ndim;
  rocd_dtype dtype;
  const int64_t* shape;
  const int64_t* strides; /* In elements. NULL means dense and row-major. */
  uint64_t byte_offset;   /* Added to `data`. */
} rocd_tensor;

/* ---- Contexts ------------------------------------------------------------------------------ */

typedef struct rocd_context rocd_context;

typedef int32_t rocd_switch;
enum { ROCD_ON = 1, ROCD_OFF = 2 };

typedef int32_t rocd_log_level;
enum {
  ROCD_LOG_OFF = 1,
  ROCD_LOG_ERROR = 2,
  ROCD_LOG_WARN = 3,
  ROCD_LOG_INFO = 4,
  ROCD_LOG_DEBUG = 5,
  ROCD_LOG_TRACE = 6
};

/* Called from any thread, one message at a time. It must not call into this library. */
typedef void (*rocd_log_fn)(void* user, rocd_log_level level, const char* message);

typedef void (*rocd_task_fn)(void* argument, int32_t index);

/* Runs task(argument, i) once for each i in [0, count) and returns when all have finished. Tasks
 * never wait for each other, so any order and any number of threads will do. */
typedef void (*rocd_parallel_for_fn)(void* user, int32_t count, rocd_task_fn task, void* argument);

enum { ROCD_CONTEXT_IGNORE_ENVIRONMENT = 1 << 0 /* Read no ROCM_DISPATCH_* variable. */ };

/* An absent option takes its value from the variable named beside it. */
typedef struct rocd_context_options {
  uint32_t struct_size;
  uint32_t flags;           /* ROCD_CONTEXT_* */
  const char* lib_path;     /* ROCM_DISPATCH_LIB_PATH */
  const char* provider;     /* ROCM_DISPATCH_PROVIDER */
  const char* home;         /* ROCM_DISPATCH_HOME */
  const char* sysroot;      /* ROCM_DISPATCH_SYSROOT */
  rocd_switch hermetic;     /* ROCM_DISPATCH_HERMETIC */
  rocd_switch probe;        /* ROCM_DISPATCH_PROBE */
  rocd_log_level log_level; /* ROCM_DISPATCH_LOG */
  int32_t num_threads;      /* ROCM_DISPATCH_NUM_THREADS */
  int32_t probe_timeout;    /* ROCM_DISPATCH_PROBE_TIMEOUT, in seconds */
  uint32_t reserved;
  rocd_log_fn log; /* Absent: standard error. */
  void* log_user;
  const char* record; /* ROCM_DISPATCH_RECORD */
} rocd_context_options;

/* `options` may be NULL. Devices and libraries are looked for on first use, not here. */
ROCD_API rocd_status rocd_context_create(const rocd_context_options* options,
                                         rocd_context** context);

/* No call, and no captured graph, may be using the context. Libraries that it loaded stay loaded.
 * NULL is ignored. */
ROCD_API void rocd_context_destroy(rocd_context* context);

/* NULL sends the log to standard error again. */
ROCD_API rocd_status rocd_set_log_callback(rocd_context* context, rocd_log_fn log, void* user);

/* Runs CPU work on the host's own pool of `threads` threads. NULL returns to the library's. */
ROCD_API rocd_status rocd_set_parallel_for(rocd_context* context, rocd_parallel_for_fn parallel_for,
                                           void* user, int32_t threads);

/* ---- Devices, memory and streams ----------------------------------------------------------- */

enum { ROCD_DEVICE_RECOMMENDED = 1 << 0, ROCD_DEVICE_INTEGRATED = 1 << 1 };

typedef struct rocd_device_info {
  uint32_t struct_size;
  uint32_t flags; /* ROCD_DEVICE_RECOMMENDED is set on exactly one device. */
  rocd_device device;
  uint64_t memory_bytes;
  int32_t compute_units;  /* For the CPU, the threads that this context uses. */
  int32_t wave_size;      /* 0 for the CPU. */
  char arch[32];          /* "gfx1030" or "x86-64-v3", after HSA_OVERRIDE_GFX_VERSION. */
  char physical_arch[32]; /* What the hardware is. */
  char name[128];
} rocd_device_info;

/* Devices are the visible GPUs in HIP's order, then the CPU. Listing them does not initialise HIP,
 * so the process may still fork. */
ROCD_API rocd_status rocd_device_count(rocd_context* context, int32_t* count);
ROCD_API rocd_status rocd_get_device_info(rocd_context* context, int32_t index,
                                          rocd_device_info* info);

/* These spare a program a HIP of its own. Memory and streams from HIP serve equally well. */
ROCD_API rocd_status rocd_malloc(rocd_context* context, rocd_device device, uint64_t bytes,
                                 void** pointer);
ROCD_API rocd_status rocd_free(rocd_context* context, rocd_device device, void* pointer);

/* Ordered on `stream`: host memory must stay valid, and is not final, until it is synchronized. */
ROCD_API rocd_status rocd_copy(rocd_context* context, void* to, rocd_device to_device,
                               const void* from, rocd_device from_device, uint64_t bytes,
                               void* stream);

/* The CPU's stream is NULL. */
ROCD_API rocd_status rocd_stream_create(rocd_context* context, rocd_device device, void** stream);
ROCD_API rocd_status rocd_stream_destroy(rocd_context* context, rocd_device device, void* stream);
ROCD_API rocd_status rocd_synchronize(rocd_context* context, rocd_device device, void* stream);

/* Frees the scratch memory that the library keeps, except any that a captured graph uses. */
ROCD_API rocd_status rocd_release_scratch(rocd_context* context);

/* ---- Operations ---------------------------------------------------------------------------- */

typedef int32_t rocd_op;
enum {
  ROCD_OP_ATTENTION_FORWARD = 1,  /* rocd_attention_args */
  ROCD_OP_ATTENTION_BACKWARD = 2, /* rocd_attention_backward_args */
  ROCD_OP_GEMM = 3,               /* rocd_gemm_args */
  ROCD_OP_QUANTIZE_4BIT = 4,      /* rocd_quantize_4bit_args */
  ROCD_OP_DEQUANTIZE_4BIT = 5,    /* rocd_dequantize_4bit_args */
  ROCD_OP_MATMUL_4BIT = 6,        /* rocd_matmul_4bit_args */
  ROCD_OP_IMPORT_WEIGHTS = 7,     /* rocd_import_weights_args */
  ROCD_OP_DEQUANTIZE = 8,         /* rocd_dequantize_args */
  ROCD_OP_MATMUL_QUANTIZED = 9,   /* rocd_matmul_quantized_args */
  ROCD_OP_QUANTIZE = 10           /* rocd_quantize_args */
};

enum {
  ROCD_CALL_DETERMINISTIC = 1 << 0, /* The same bits every run: no atomics, no tuning. */
  /* Never use the library's scratch. With this, rocd_prepare reports the size of the workspace
   * before there is one, and allocates none. */
  ROCD_CALL_NO_SCRATCH = 1 << 1
};

#define ROCD_WORKSPACE_ALIGNMENT 256

typedef struct rocd_call_options {
  uint32_t struct_size;
  uint32_t flags;       /* ROCD_CALL_* */
  const char* provider; /* Only this provider may serve, whatever ROCM_DISPATCH_PROVIDER says. */
  /* Memory on the tensors' device to use instead of the library's scratch, aligned to
   * ROCD_WORKSPACE_ALIGNMENT. rocd_prepare reports the size needed. */
  void* workspace;
  uint64_t workspace_bytes;
} rocd_call_options;

typedef int32_t rocd_causal;
enum { ROCD_CAUSAL_NONE = 0, ROCD_CAUSAL_TOP_LEFT = 1, ROCD_CAUSAL_BOTTOM_RIGHT = 2 };

enum {
  ROCD_ATTENTION_HAS_SCALE = 1 << 0,
  ROCD_ATTENTION_HAS_WINDOW_LEFT = 1 << 1,
  ROCD_ATTENTION_HAS_WINDOW_RIGHT = 1 << 2,
  ROCD_ATTENTION_HAS_K_SCALE = 1 << 3,
  ROCD_ATTENTION_HAS_V_SCALE = 1 << 4
};

/* Each provider draws its own mask from the seed and offset. Forward records whose it was in
 * `mask_id`, and backward runs only on a provider that draws the same one. */
typedef struct rocd_dropout {
  uint32_t struct_size;
  float probability; /* Of dropping, in [0, 1). */
  uint64_t seed;
  uint64_t offset;
  uint64_t mask_id; /* Written by forward, required by backward. */
  /* Optional: one i64 that is read on the device, and added to `offset`. A captured call needs it:
   * change it between replays, in the graph or outside, but not between forward and backward. */
  const rocd_tensor* device_offset;
} rocd_dropout;

/* out = softmax(scale * q k^T + bias) v, in f32, f16 or bf16. Query head h uses KV head
 * h / (Hq / Hk). With d = i + (Sk - Sq if bottom-right, else 0), query i sees key j when j <= d (if
 * causal), j >= d - window_left, j <= d + window_right and `mask` is true (each if given). A query
 * that sees no key gives out 0 and lse -inf. The order is: scale, softcap, ALiBi and bias, masks,
 * sinks. Other memory orders, such as (B, S, H, D), are a matter of strides.
 *
 * In forward, k and v may share a type that is not q's: f16, bf16 or e4m3fn. Their values may be
 * rounded to q's type before k_scale and v_scale apply, so they must be neither too large nor too
 * small for it. Only bf16 under f16 can be. */
typedef struct rocd_attention_args {
  uint32_t struct_size;
  uint32_t present; /* ROCD_ATTENTION_HAS_* */
  const rocd_call_options* options;
  const rocd_tensor* q;    /* (B, Hq, Sq, D), D from 1 to 576 */
  const rocd_tensor* k;    /* (B, Hk, Sk, D) */
  const rocd_tensor* v;    /* (B, Hk, Sk, Dv), Dv from 1 to 576. It may be a view of k. */
  const rocd_tensor* out;  /* (B, Hq, Sq, Dv) */
  const rocd_tensor* lse;  /* Optional f32 output (B, Hq, Sq): log of the softmax's denominator. */
  const rocd_tensor* bias; /* Optional, q's type or f32, broadcast to (B, Hq, Sq, Sk). */
  float scale;             /* Absent: 1 / sqrt(D). */
  rocd_causal causal;
  int64_t window_left; /* Not negative: leave a side absent for no limit. */
  int64_t window_right;

  /* Packed sequences: B is 1, and sequence s has rows [cu_seqlens[s], cu_seqlens[s + 1]). Masks
   * apply within each sequence; `bias` and `mask` are indexed by packed row, like q and k. Rows
   * that belong to no sequence, such as padding at the end, are not written. */
  const rocd_tensor* cu_seqlens_q; /* int32 (sequences + 1) */
  const rocd_tensor* cu_seqlens_k;
  int64_t max_seqlen_q; /* At least the longest sequence. Absent: all rows, which is slower. */
  int64_t max_seqlen_k;

  /* Serving, forward only. Lengths are read on the device, so one graph serves growing ones. */
  const rocd_tensor* seqlens_k; /* int32 (sequences): the keys in use. Excludes cu_seqlens_k. */
  /* int32 (sequences, max pages), with seqlens_k. k and v are then (pages, Hk, page size, D).
   * Entries outside the lengths and windows may hold anything. */
  const rocd_tensor* block_table;

  const rocd_tensor* sinks; /* f32 (Hq): one more logit in each denominator, and in `lse`. */
  float softcap;            /* A scaled score s becomes softcap * tanh(s / softcap), before bias. */
  uint32_t reserved;

  rocd_dropout* dropout;

  /* Optional bool, broadcast like `bias`; true is visible. A key that it hides from all of its
   * sequence's queries never affects a result, even as NaN. Tiles that it, or a bias of -inf, hides
   * are skipped. */
  const rocd_tensor* mask;
  /* Optional f32 (Hq), or broadcast to (sequences, Hq): adds -slope * |d - j|. */
  const rocd_tensor* alibi_slopes;
  rocd_causal align; /* The diagonal of windows and ALiBi. Absent: that of `causal`, or top-left. */
  float k_scale, v_scale; /* Forward only: what k and v are multiplied by. Absent: 1. */
  uint32_t reserved_2;
} rocd_attention_args;

typedef struct rocd_attention_backward_args {
  uint32_t struct_size;
  uint32_t reserved;
  const rocd_call_options* options;
  /* The forward call, whose `out` and `lse` are now inputs. Its `options` are ignored. */
  const rocd_attention_args* forward;
  const rocd_tensor* dout; /* Shaped like out. */
  const rocd_tensor* dq;   /* Outputs, shaped like q, k and v. */
  const rocd_tensor* dk;
  const rocd_tensor* dv;
  const rocd_tensor* dsinks; /* Optional f32 output (Hq), if forward has sinks. */
} rocd_attention_backward_args;

enum { ROCD_GEMM_HAS_ALPHA = 1 << 0 };

/* out = alpha * a @ b + beta * c, in f64, f32, f16 or bf16. Up to two leading batch dimensions are
 * broadcast to those of `out`. To transpose an operand, swap its sizes and strides. With 16-bit a
 * and b, `out` and `c` may both be f32. */
typedef struct rocd_gemm_args {
  uint32_t struct_size;
  uint32_t present; /* ROCD_GEMM_HAS_* */
  const rocd_call_options* options;
  const rocd_tensor* a;   /* (..., M, K) */
  const rocd_tensor* b;   /* (..., K, N) */
  const rocd_tensor* c;   /* Broadcast to `out`, and may be `out`. Not read when beta is 0. */
  const rocd_tensor* out; /* (..., M, N) */
  double alpha;           /* Absent: 1. When it is 0, a and b are not read. */
  double beta;
} rocd_gemm_args;

typedef int32_t rocd_format_4bit;
enum { ROCD_FORMAT_NF4 = 1, ROCD_FORMAT_FP4 = 2 };

/* n values in bitsandbytes' format: row-major, cut into blocks that may cross rows. */
typedef struct rocd_quantized {
  uint32_t struct_size;
  rocd_format_4bit format;
  int64_t blocksize;         /* A power of two from 32 to 4096. */
  const rocd_tensor* packed; /* ceil(n / 2) u8; the even element is the high nibble. */
  const rocd_tensor* absmax; /* ceil(n / blocksize) f32, or u8 when nested. */
  /* Nested scales, as inputs only. Block b's scale is
   * nested_map[absmax[b]] * nested_absmax[b / nested_blocksize] + nested_offset. */
  const rocd_tensor* nested_absmax; /* f32 */
  const rocd_tensor* nested_map;    /* 256 f32 */
  int64_t nested_blocksize;         /* A power of two. Absent: 256. */
  float nested_offset;
  uint32_t reserved;
} rocd_quantized;

typedef struct rocd_quantize_4bit_args {
  uint32_t struct_size;
  uint32_t reserved;
  const rocd_call_options* options;
  const rocd_tensor* x;      /* f32, f16 or bf16, of any shape. */
  const rocd_quantized* out; /* Written. A block with NaN or an infinity gets a NaN scale. */
} rocd_quantize_4bit_args;

typedef struct rocd_dequantize_4bit_args {
  uint32_t struct_size;
  uint32_t reserved;
  const rocd_call_options* options;
  const rocd_quantized* weights;
  const rocd_tensor* out; /* f32, f16 or bf16, of any shape with n elements. */
} rocd_dequantize_4bit_args;

/* out = x @ W^T + bias, in f32, f16 or bf16, with W (N, K) left packed. */
typedef struct rocd_matmul_4bit_args {
  uint32_t struct_size;
  uint32_t reserved;
  const rocd_call_options* options;
  const rocd_tensor* x; /* (..., K). Several leading dimensions must be viewable as one. */
  const rocd_quantized* weights;
  const rocd_tensor* bias; /* Optional (N), of x's type. */
  const rocd_tensor* out;  /* (..., N) */
} rocd_matmul_4bit_args;

/* Each with the shapes of `codes`, `scales` and `zeros`, for G groups in a row. Divisions round up.
 * Scales are f32, f16 or bf16 unless stated. */
typedef int32_t rocd_weight_format;
enum {
  ROCD_WEIGHTS_DENSE = 1, /* f32, f16 or bf16 (N, K) */
  /* GGUF's blocks: u8 (N, bytes of a row). */
  ROCD_WEIGHTS_Q4_0 = 2,
  ROCD_WEIGHTS_Q4_1 = 3,
  ROCD_WEIGHTS_Q5_0 = 4,
  ROCD_WEIGHTS_Q5_1 = 5,
  ROCD_WEIGHTS_Q8_0 = 6,
  ROCD_WEIGHTS_Q4_K = 7,
  ROCD_WEIGHTS_Q5_K = 8,
  ROCD_WEIGHTS_Q6_K = 9,
  ROCD_WEIGHTS_IQ4_NL = 10,
  ROCD_WEIGHTS_IQ4_XS = 11,
  ROCD_WEIGHTS_GGUF_MXFP4 = 12,
  ROCD_WEIGHTS_AWQ = 13,            /* i32 (K, N/8); (G, N); i32 (G, N/8) */
  ROCD_WEIGHTS_GPTQ = 14,           /* i32 (K/8, N); (G, N); i32 (G, N/8), stored less 1 */
  ROCD_WEIGHTS_GPTQ_V2 = 15,        /* The same, with zeros stored as they are. */
  ROCD_WEIGHTS_PACK_QUANTIZED = 16, /* i32 (N, K/8); (N, G); optional i32 (N/8, G) */
  ROCD_WEIGHTS_MXFP4 = 17,          /* u8 (N, K/32, 16); e8m0 or u8 (N, K/32) */
  ROCD_WEIGHTS_FP8 = 18, /* e4m3fn or u8 (N, K); (N/group_rows, G), which may be e8m0 or u8 */
  ROCD_WEIGHTS_NF4 = 19, /* u8 (N, K/2); (N, G): bitsandbytes' `packed` and `absmax` */
  ROCD_WEIGHTS_FP4 = 20
};

/* W (N, K), or with experts (E, N, K): as a checkpoint stores it, or imported.
 *
 * A call with a checkpoint's tensors imports them anew, into scratch. Import once instead:
 * rocd_imported_size, rocd_import_weights, then set `imported`. Dense weights need no import. */
typedef struct rocd_weights {
  uint32_t struct_size;
  rocd_weight_format format;
  int64_t expert_count; /* If given, each of the checkpoint's tensors has E before its shape. */
  int64_t n, k;
  /* The columns that share a scale, where the format leaves that open: a multiple of 16. It must
   * divide K, except in FP8 or with `group_index`. Absent, -1 or at least K: all of them. */
  int64_t group_size;
  int64_t group_rows; /* FP8: the rows that share a scale. Absent: 1. */
  const rocd_tensor* codes;
  const rocd_tensor* scales;
  const rocd_tensor* zeros;
  /* Optional, in GPTQ and pack-quantized: i32 (K), each column's group. It costs a pass over x, so
   * leave it out where entry i is i / group_size. A call that reads it waits for a GPU's stream. */
  const rocd_tensor* group_index;
  /* Contiguous u8, of rocd_imported_size's bytes, with the same values. It may be copied to any
   * device, or stored. If it is given, the four tensors above are ignored, and the other fields
   * must be as at the import. */
  const rocd_tensor* imported;
  int64_t layout; /* Of `imported`, from rocd_imported_size. */
} rocd_weights;

typedef struct rocd_import_weights_args {
  uint32_t struct_size;
  uint32_t reserved;
  const rocd_call_options* options;
  const rocd_weights* weights; /* A checkpoint's. */
  const rocd_tensor* out;      /* Contiguous u8. Kernels read it fastest at a multiple of 128. */
} rocd_import_weights_args;

typedef struct rocd_dequantize_args {
  uint32_t struct_size;
  uint32_t reserved;
  const rocd_call_options* options;
  const rocd_weights* weights;
  const rocd_tensor* out; /* f32, f16 or bf16: (E, N, K), or (rows, K) from `first_row` on. */
  int64_t first_row;      /* Counted through all experts. */
} rocd_dequantize_args;

/* out = x @ W^T + bias, in f32, f16 or bf16, with W left packed. As in a dense layer of x's type,
 * the weights may be rounded to that type, so they must be in its range. */
typedef struct rocd_matmul_quantized_args {
  uint32_t struct_size;
  uint32_t reserved;
  const rocd_call_options* options;
  /* (..., K), with leading dimensions viewable as one. With experts, (M, K) or (M, T, K). */
  const rocd_tensor* x;
  const rocd_weights* weights;
  const rocd_tensor* bias; /* Optional, of x's type: (N), or with experts (E, N). */
  /* With experts, i32 (M, T): those of each row, read on the device. -1 gives zeros. Any other
   * entry out of range is refused on the CPU, and gives NaN on a GPU. */
  const rocd_tensor* experts;
  const rocd_tensor* out; /* (..., N), or with experts (M, T, N). */
} rocd_matmul_quantized_args;

/* Rounds to the nearest code, in ROCD_WEIGHTS_MXFP4 or ROCD_WEIGHTS_PACK_QUANTIZED. The latter is
 * symmetric without `zeros`. A group with NaN or an infinity gets a NaN scale. */
typedef struct rocd_quantize_args {
  uint32_t struct_size;
  uint32_t reserved;
  const rocd_call_options* options;
  const rocd_tensor* x;    /* f32, f16 or bf16, shaped like W. */
  const rocd_weights* out; /* Its `codes`, `scales` and `zeros` are written. */
} rocd_quantize_args;

ROCD_API rocd_status rocd_attention_forward(rocd_context* context, const rocd_attention_args* args,
                                            void* stream);
ROCD_API rocd_status rocd_attention_backward(rocd_context* context,
                                             const rocd_attention_backward_args* args,
                                             void* stream);
ROCD_API rocd_status rocd_gemm(rocd_context* context, const rocd_gemm_args* args, void* stream);
ROCD_API rocd_status rocd_quantize_4bit(rocd_context* context, const rocd_quantize_4bit_args* args,
                                        void* stream);
ROCD_API rocd_status rocd_dequantize_4bit(rocd_context* context,
                                          const rocd_dequantize_4bit_args* args, void* stream);
ROCD_API rocd_status rocd_matmul_4bit(rocd_context* context, const rocd_matmul_4bit_args* args,
                                      void* stream);

/* What importing a checkpoint's weights gives. It follows no `data` pointer. */
ROCD_API rocd_status rocd_imported_size(const rocd_weights* weights, uint64_t* bytes,
                                        int64_t* layout);
ROCD_API rocd_status rocd_import_weights(rocd_context* context,
                                         const rocd_import_weights_args* args, void* stream);
ROCD_API rocd_status rocd_dequantize(rocd_context* context, const rocd_dequantize_args* args,
                                     void* stream);
ROCD_API rocd_status rocd_matmul_quantized(rocd_context* context,
                                           const rocd_matmul_quantized_args* args, void* stream);
ROCD_API rocd_status rocd_quantize(rocd_context* context, const rocd_quantize_args* args,
                                   void* stream);

/* ---- Preparing and explaining -------------------------------------------------------------- */

typedef struct rocd_plan {
  uint32_t struct_size;
  uint32_t reserved;
  const char* provider; /* As from rocd_last_provider. */
  uint64_t workspace_bytes;
} rocd_plan;

/* Does now whatever the call would do on first use: choosing, loading and allocating. The same call
 * on `stream` then neither allocates nor synchronizes, and can be captured in a HIP graph. Scratch
 * is not allocated if `args` brings a workspace. `args` is op's struct; `plan` may be NULL.
 * Each graph gets scratch of its own, in a way that leaves its capture valid. */
ROCD_API rocd_status rocd_prepare(rocd_context* context, rocd_op op, const void* args, void* stream,
                                  rocd_plan* plan);

/* Every candidate for the call, with its verdict, as JSON. Loads nothing. */
ROCD_API rocd_status rocd_explain(rocd_context* context, rocd_op op, const void* args, char** json);

/* Saves the call's inputs and options as a case file for `rocm-dispatch run`, without making the
 * call. It waits for `stream`. ROCD_UNSUPPORTED: no case can hold it, as with dropout. */
ROCD_API rocd_status rocd_save_case(rocd_context* context, rocd_op op, const void* args,
                                    void* stream, const char* path);

enum {
  ROCD_DESCRIBE_SMI = 1 << 0,      /* Ask ROCm SMI, which is slow, for product names. */
  ROCD_DESCRIBE_DIAGNOSE = 1 << 1, /* Load and test each choice, and list what is wrong. */
  ROCD_DESCRIBE_SNAPSHOT = 1 << 2  /* Add the text of a file that `sysroot` can replay. */
};

/* The devices, the HIP runtime, the providers and the choice for each operation, as JSON. Unless it
 * diagnoses, it loads no kernels and does not initialise HIP. */
ROCD_API rocd_status rocd_describe(rocd_context* context, uint32_t flags, char** json);

/* Runs small calls with known answers through each usable library, and reports the outcomes as
 * JSON. A wrong answer is an outcome, not a status. NULL means every device, or every provider. */
ROCD_API rocd_status rocd_check(rocd_context* context, const rocd_device* device,
                                const char* provider, char** json);

enum { ROCD_TUNE_DRY_RUN = 1 << 0 /* Measure, but neither store nor follow the result. */ };

typedef struct rocd_tune_options {
  uint32_t struct_size;
  uint32_t flags; /* ROCD_TUNE_* */
  double seconds; /* To spend on each contender. Absent: 0.2. */
} rocd_tune_options;

/* Times the call on each provider and kernel variant that accepts it, and reports the timings as
 * JSON. The winner is stored, and serves calls like this one from then on; a run that leaves out a
 * provider does not replace a result that timed it. The call runs many times, and its outputs, an
 * in-place `c` among them, are left undefined. `options` may be NULL. */
ROCD_API rocd_status rocd_tune(rocd_context* context, rocd_op op, const void* args, void* stream,
                               const rocd_tune_options* options, char** json);

/* Frees JSON returned by the library. NULL is ignored. */
ROCD_API void rocd_string_free(char* text);

#ifdef __cplusplus
}
#endif

#endif
