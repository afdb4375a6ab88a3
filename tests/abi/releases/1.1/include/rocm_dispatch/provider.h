/* The plug-in ABI. A plug-in is a shared object named librocm_dispatch_*.so, on the search path,
 * that exports one constant:
 *
 *     const rocd_provider rocd_provider_v1 = {...};
 *
 * It does not link librocm_dispatch. The built-in CPU kernels use this same interface.
 * A plug-in built against this header runs with every later 1.x. Structs only grow at the end. Read
 * a field that 1.0 lacks if `struct_size` covers it or, in a problem, if its feature bit is set.
 */
#ifndef ROCM_DISPATCH_PROVIDER_H
#define ROCM_DISPATCH_PROVIDER_H

#include <rocm_dispatch/rocm_dispatch.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Problems -------------------------------------------------------------------------------
 * A problem is a call that has been validated and put in one form: defaults filled in, offsets
 * added to pointers, broadcasts turned into zero strides. It has at least one output element.
 * Pointers are aligned to their element type, and an absent operand's is NULL. The stride of a
 * dimension of size 1 means nothing, and is usually 0. Outside `launch`, pointers only tell
 * alignment and must not be followed. */

typedef int32_t rocd_type;
enum { ROCD_TYPE_F64 = 0, ROCD_TYPE_F32 = 1, ROCD_TYPE_F16 = 2, ROCD_TYPE_BF16 = 3 };
/* These are only stored: a problem's own type is never one of them. */
enum { ROCD_TYPE_E4M3FN = 4, ROCD_TYPE_E8M0 = 5 };

/* A plug-in is only given problems whose features it lists, so later additions cannot reach it. */
enum {
  ROCD_FEATURE_DETERMINISTIC = 1 << 0,
  ROCD_FEATURE_MASK = 1 << 1, /* Causal or windowed. */
  ROCD_FEATURE_BIAS = 1 << 2,
  ROCD_FEATURE_PACKED = 1 << 3,  /* cu_seqlens_q or cu_seqlens_k. */
  ROCD_FEATURE_LENGTHS = 1 << 4, /* seqlens_k. */
  ROCD_FEATURE_PAGED = 1 << 5,
  ROCD_FEATURE_SOFTCAP = 1 << 6,
  ROCD_FEATURE_SINKS = 1 << 7,
  ROCD_FEATURE_DROPOUT = 1 << 8,
  ROCD_FEATURE_NESTED = 1 << 9,         /* Nested 4-bit scales. */
  ROCD_FEATURE_DEVICE_OFFSET = 1 << 10, /* dropout_device_offset. */
  ROCD_FEATURE_OTHER_FORMAT = 1 << 11,  /* Neither NF4 nor FP4: `supports` must check `format`. */
  ROCD_FEATURE_IMPORTED = 1 << 12,      /* Imported weights, as docs/weights.md lays them out. */
  ROCD_FEATURE_EXPERTS = 1 << 13,
  ROCD_FEATURE_GROUP_INDEX = 1 << 14, /* Also where the weights were imported with one. */
  ROCD_FEATURE_BOOL_MASK = 1 << 15,
  ROCD_FEATURE_ALIBI = 1 << 16,
  ROCD_FEATURE_CONVERTED_KV =
      1 << 17, /* Another kv_type, which `supports` must check, or a v_scale. */
  ROCD_FEATURE_F32_RESULT = 1 << 18, /* Of a 16-bit GEMM: `out` and `c` are f32. */
  ROCD_FEATURE_LARGE_HEAD = 1 << 19, /* A head size above 512. */
  ROCD_FEATURE_SOFTCAP_BACKWARD = 1 << 20,
  ROCD_FEATURE_SINKS_BACKWARD = 1 << 21,
  ROCD_FEATURE_WINDOWED_PAGES = 1 << 22 /* block_table may hold anything outside the windows. */
};

typedef struct rocd_view {
  void* data;
  int64_t stride[4]; /* In elements. */
} rocd_view;

typedef struct rocd_vector {
  void* data;
  int64_t stride;
} rocd_vector;

#define ROCD_WINDOW_OPEN (-1)

/* Views are indexed (sequence, head, row, column). A packed operand's sequence stride is 0, and its
 * rows start at cu_seqlens[sequence]; so do the rows and columns of `bias` and `mask`. A paged k or
 * v is indexed (page, head, row in page, column). */
typedef struct rocd_attention_problem {
  int64_t batch; /* The number of sequences. */
  int64_t heads_q, heads_k;
  int64_t seq_q, seq_k;   /* Each sequence's length or, where those vary, a bound on it. */
  int64_t rows_q, rows_k; /* Dimension 2 of q and k as passed: all packed rows, or a page's. */
  int64_t dim, dim_v;
  /* Query i sees keys [d - window_left, d + window_right], where d is i, plus the sequence's
   * Sk - Sq if `bottom_right`. Causal arrives as window_right 0. */
  int64_t window_left, window_right;
  int32_t bottom_right;
  rocd_type bias_type;
  float scale;   /* Already multiplied by k_scale. */
  float softcap; /* 0: none. */
  rocd_view q, k, v, out, bias;
  rocd_view lse; /* f32, with one column. */
  rocd_vector cu_seqlens_q, cu_seqlens_k, seqlens_k, sinks;
  rocd_view block_table; /* stride[0] is by sequence, stride[1] by page. */
  int64_t pages;         /* In k and v, when paged. */
  uint64_t dropout_seed, dropout_offset;
  float dropout; /* 0: none. */
  uint32_t reserved;
  rocd_view dout, dq, dk, dv;            /* Backward only. */
  const uint64_t* dropout_device_offset; /* On the device; to be added to dropout_offset. */
  rocd_view mask;                        /* Bytes: 0 hides. */
  rocd_view alibi_slopes;                /* f32, by sequence and head. */
  rocd_vector dsinks;                    /* With it, `batch` may be 0. */
  rocd_type kv_type;
  float v_scale;
} rocd_attention_problem;

/* Views are indexed (batch 0, batch 1, row, column). When alpha is 0, k is 0. `c` is absent when
 * beta is 0; otherwise it is either the very view `out` or apart from it. */
typedef struct rocd_gemm_problem {
  int64_t batch[2];
  int64_t m, n, k;
  double alpha, beta;
  rocd_view a, b, c, out;
} rocd_gemm_problem;

typedef struct rocd_packed_4bit {
  int64_t count; /* Of values. */
  int64_t blocksize;
  int64_t nested_blocksize; /* 0 unless nested. */
  rocd_format_4bit format;
  float nested_offset;
  rocd_vector packed, absmax, nested_absmax, nested_map;
} rocd_packed_4bit;

/* Quantize reads `values`; dequantize writes them. Dimensions are merged where strides allow, so
 * dense values have shape {1, 1, 1, count}. */
typedef struct rocd_convert_4bit_problem {
  rocd_packed_4bit weights;
  int64_t shape[4];
  rocd_view values;
} rocd_convert_4bit_problem;

/* x is (1, 1, m, k) and out is (1, 1, m, n). */
typedef struct rocd_matmul_4bit_problem {
  rocd_packed_4bit weights;
  int64_t m, n, k;
  rocd_view x, out;
  rocd_vector bias;
} rocd_matmul_4bit_problem;

/* Either `imported`, or else the checkpoint's views, which are indexed by expert and then as they
 * are stored. Dense weights are always given as `codes`. */
typedef struct rocd_weight_matrix {
  rocd_weight_format format;
  rocd_type stored_type; /* Of `scales` or dense `codes`. Meaningless in GGUF's blocks. */
  int32_t has_zeros, has_group_index; /* Or had, before the import. */
  int64_t experts;                    /* At least 1. */
  int64_t n, k;
  int64_t group_size, group_rows; /* Each at least 1. */
  rocd_view codes, scales, zeros, group_index;
  void* imported;
} rocd_weight_matrix;

/* The problem's type is f32, and means nothing. */
typedef struct rocd_import_weights_problem {
  rocd_weight_matrix weights;
  void* out;
} rocd_import_weights_problem;

/* Quantize reads all rows of `values`; dequantize writes them. Row first_row + r of all experts'
 * rows is at (0, r / n, r % n). */
typedef struct rocd_convert_weights_problem {
  rocd_weight_matrix weights;
  int64_t first_row, rows;
  rocd_view values;
} rocd_convert_weights_problem;

/* x and out are indexed (0, row, pick, column), `experts` (0, row, pick) and `bias` (0, 0, expert,
 * column). Without experts there is one pick, of expert 0. */
typedef struct rocd_matmul_quantized_problem {
  rocd_weight_matrix weights;
  int64_t m, picks;
  rocd_view x, out, bias, experts;
} rocd_matmul_quantized_problem;

typedef struct rocd_problem {
  uint32_t struct_size;
  rocd_op op;
  rocd_type type;
  uint32_t features; /* ROCD_FEATURE_* */
  union {
    rocd_attention_problem attention;
    rocd_gemm_problem gemm;
    rocd_convert_4bit_problem convert_4bit;
    rocd_matmul_4bit_problem matmul_4bit;
    rocd_import_weights_problem import_weights;
    rocd_convert_weights_problem convert_weights;
    rocd_matmul_quantized_problem matmul_quantized;
  } as;
} rocd_problem;

/* ---- What the library passes --------------------------------------------------------------- */

enum { ROCD_LAUNCH_CAPTURING = 1 << 0 /* Neither allocate nor synchronize. */ };

/* For a GPU, the device is current, and no other call of this context is using the stream. */
typedef struct rocd_launch {
  uint32_t struct_size;
  uint32_t flags; /* ROCD_LAUNCH_* */
  rocd_device device;
  const char* arch;
  void* stream;
  void* workspace; /* Uninitialised, aligned to ROCD_WORKSPACE_ALIGNMENT. Set for `launch` only. */
  uint64_t workspace_bytes;
  rocd_parallel_for_fn parallel_for; /* For the CPU. Tasks may run one after another. */
  void* parallel_for_user;
  int32_t threads; /* How many tasks can run at once. */
  int32_t variant; /* 0 leaves the choice to the provider. Else one that `variant_name` offers. */
} rocd_launch;

/* NUL-terminated text, empty on entry. */
typedef struct rocd_reason {
  char code[32];     /* A stable identifier, such as "head_size". */
  char message[256]; /* Names both values: "head size 320, limit 256". */
  char fix[256];     /* Optional. */
} rocd_reason;

/* ---- What a plug-in exports ---------------------------------------------------------------- */

#define ROCD_BIT(op_or_type) (1u << (op_or_type))

/* A higher rank is tried first. */
enum { ROCD_RANK_BUILTIN = 100, ROCD_RANK_VENDOR = 200 };

/* Read from the file before it is loaded, so it must be initialised at compile time. */
typedef struct rocd_manifest {
  char name[32];    /* Lower-case letters, digits, '-' and '_'. */
  char version[32]; /* Numbers with dots between them. */
  /* Separated by spaces: GPU target ids ("gfx90a:xnack- gfx1100") or a CPU level ("x86-64-v3").
   * Empty means any device of the type. */
  char archs[256];
  int32_t device_type; /* ROCD_DEVICE_* */
  int32_t rank;
  uint32_t operations; /* ROCD_BIT of each rocd_op. */
  uint32_t types;      /* ROCD_BIT of each rocd_type. */
  uint32_t features;   /* ROCD_FEATURE_* */
  uint32_t reserved[17];
} rocd_manifest;

/* The functions are called from many threads at once. Only `launch` is required. */
typedef struct rocd_provider {
  uint32_t struct_size;
  uint32_t reserved;
  rocd_manifest manifest;

  /* Limits that the manifest cannot state. Runs on every call, so keep it cheap. Returns non-zero
   * to accept. Otherwise fills in `reason`, which is NULL when nobody is asking. */
  int32_t (*supports)(const rocd_problem* problem, const char* arch, rocd_reason* reason);

  uint64_t (*workspace_bytes)(const rocd_problem* problem, const rocd_launch* launch);

  /* Does the first-use work of `launch`, for rocd_prepare. */
  rocd_status (*prepare)(const rocd_problem* problem, const rocd_launch* launch,
                         rocd_reason* reason);

  /* Return ROCD_UNSUPPORTED, ROCD_OUT_OF_MEMORY or ROCD_NOT_PREPARED only if no output was touched.
   * After the first, the next provider gets the call. */
  rocd_status (*launch)(const rocd_problem* problem, const rocd_launch* launch,
                        rocd_reason* reason);

  /* Other ways to compute a problem, for rocd_tune to time: the name of `variant`, which counts
   * from 1, or NULL past the last. A winner's number also comes with problems of similar size, so
   * number the variants alike for those, and let `launch` choose where one does not apply. */
  const char* (*variant_name)(const rocd_problem* problem, const char* arch, int32_t variant);
} rocd_provider;

ROCD_API extern const rocd_provider rocd_provider_v1;

#ifdef __cplusplus
}
#endif

#endif
