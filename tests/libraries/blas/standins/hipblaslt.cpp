// A stand-in for hipBLASLt. STANDIN_HIPBLASLT_FAULT makes it misbehave:
//   no_algorithm  Its heuristic finds nothing.
//   no_epilogue   The same, but only with a bias.
//   loses_bias    It leaves the bias out.
//   layout_XY     It writes nothing for those transpositions, such as NN or TN.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "libraries/blas/standins/vendor.hpp"

namespace {

using standin::Type;

enum Status { kOk = 0, kInvalidValue = 3, kInternal = 6, kNotSupported = 7 };

constexpr uint64_t kAlgorithmMark = 0x1a190;

/// Long sums are split, which takes a workspace.
constexpr int64_t kSplitFrom = 64;
constexpr std::size_t kSplitBytes = 1024;

constexpr std::size_t kHandleBytes = 33 << 20;

struct Handle {
  void* memory = nullptr;  ///< It starts with a counter that kernels expect to be 0.
};

void exit_on(int error) {
  if (error == 0) return;
  std::fprintf(stderr, "Hip error: %d\n", error);
  std::exit(EXIT_FAILURE);
}

struct Layout {
  int type;
  int64_t rows, columns, ld;
  int32_t batch = 1;
  int64_t stride = 0;
};

struct Descriptor {
  int32_t transpose[2] = {111, 111};
  uint32_t epilogue = 1;
  const void* bias = nullptr;
  int32_t bias_type = -1;

  [[nodiscard]] bool has_bias() const { return epilogue == 4; }
};

struct Preference {
  uint64_t workspace_bytes = 0;
};

struct Result {
  uint64_t data[2];
  std::size_t max_workspace_bytes;
  std::size_t workspace_bytes;
  int state;
  float waves;
  int reserved[4];
};

template <class T>
int assign(T& field, const void* value, std::size_t bytes) {
  if (bytes != sizeof field) return kInvalidValue;
  std::memcpy(&field, value, bytes);
  return kOk;
}

template <class T>
int destroy(const T* object) {
  delete object;
  return kOk;
}

/// Its sizes are left at -1 if the layouts disagree.
standin::Gemm describe(const Descriptor& descriptor, const Layout& a, const Layout& b,
                       const Layout& c, const Layout& d) {
  const auto is = [&](const Layout& layout, int transpose, int64_t rows, int64_t columns) {
    if (transpose != 111) std::swap(rows, columns);
    return layout.rows == rows && layout.columns == columns && layout.batch == d.batch;
  };
  const auto [trans_a, trans_b] = descriptor.transpose;
  const int64_t k = trans_a == 111 ? a.columns : a.rows;
  const bool agree = is(a, trans_a, d.rows, k) && is(b, trans_b, k, d.columns) &&
                     is(c, 111, d.rows, d.columns) && (a.type == 2 || a.type == 14) &&
                     b.type == a.type && c.type == d.type && (d.type == a.type || d.type == 0);
  const Type type = a.type == 2 ? Type::f16 : Type::bf16;
  return {.type = type,
          .m = agree ? d.rows : -1,
          .n = d.columns,
          .k = k,
          .batch = d.batch,
          .a = {nullptr, a.ld, standin::tensile_stride(a.stride), trans_a},
          .b = {nullptr, b.ld, standin::tensile_stride(b.stride), trans_b},
          .c = {nullptr, c.ld, standin::tensile_stride(c.stride)},
          .d = {nullptr, d.ld, standin::tensile_stride(d.stride)},
          .result_type = d.type == 0 ? Type::f32 : type};
}

}  // namespace

STANDIN_EXPORT int hipblasLtCreate(void** handle) {
  Handle made;
  exit_on(hipMalloc(&made.memory, kHandleBytes));
  exit_on(hipMemset(made.memory, 0, 1));
  *handle = new Handle(made);
  return kOk;
}

STANDIN_EXPORT int hipblasLtDestroy(const void* handle) {
  exit_on(hipFree(static_cast<const Handle*>(handle)->memory));
  return destroy(static_cast<const Handle*>(handle));
}

STANDIN_EXPORT int hipblasLtMatrixLayoutCreate(void** layout, int type, uint64_t rows,
                                               uint64_t columns, int64_t ld) {
  *layout = new Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), ld};
  return kOk;
}

STANDIN_EXPORT int hipblasLtMatrixLayoutDestroy(const void* layout) {
  return destroy(static_cast<const Layout*>(layout));
}

STANDIN_EXPORT int hipblasLtMatrixLayoutSetAttribute(void* object, int attribute, const void* value,
                                                     std::size_t bytes) {
  auto& layout = *static_cast<Layout*>(object);
  if (attribute == 0) return assign(layout.batch, value, bytes);
  return attribute == 1 ? assign(layout.stride, value, bytes) : kNotSupported;
}

STANDIN_EXPORT int hipblasLtMatmulDescCreate(void** descriptor, int compute_type, int scale_type) {
  if (compute_type != 2 || scale_type != 0) return kInvalidValue;
  *descriptor = new Descriptor;
  return kOk;
}

STANDIN_EXPORT int hipblasLtMatmulDescDestroy(const void* descriptor) {
  return destroy(static_cast<const Descriptor*>(descriptor));
}

STANDIN_EXPORT int hipblasLtMatmulDescSetAttribute(Descriptor* descriptor, int attribute,
                                                   const void* value, std::size_t bytes) {
  if (attribute == 2) return assign(descriptor->epilogue, value, bytes);
  if (attribute == 3) return assign(descriptor->bias, value, bytes);
  if (attribute == 4) return assign(descriptor->bias_type, value, bytes);
  if (attribute != 0 && attribute != 1) return kNotSupported;
  return assign(descriptor->transpose[attribute], value, bytes);
}

STANDIN_EXPORT int hipblasLtMatmulPreferenceCreate(void** preference) {
  *preference = new Preference;
  return kOk;
}

STANDIN_EXPORT int hipblasLtMatmulPreferenceDestroy(const void* preference) {
  return destroy(static_cast<const Preference*>(preference));
}

STANDIN_EXPORT int hipblasLtMatmulPreferenceSetAttribute(void* preference, int attribute,
                                                         const void* value, std::size_t bytes) {
  if (attribute != 1) return kNotSupported;
  return assign(static_cast<Preference*>(preference)->workspace_bytes, value, bytes);
}

STANDIN_EXPORT int hipblasLtMatmulAlgoGetHeuristic(void*, const Descriptor* descriptor,
                                                   const Layout* a, const Layout* b,
                                                   const Layout* c, const Layout* d,
                                                   const Preference* preference, int wanted,
                                                   Result* results, int* found) {
  const char* given = std::getenv("HIPBLASLT_TENSILE_LIBPATH");
  const std::string usual = standin::own_directory("libhipblaslt") + "/hipblaslt/library";
  if (!standin::has_tensile_index(given ? given : standin::arch_directory(usual))) {
    std::fputs("rocblaslt error: Cannot read TensileLibrary.dat\n", stderr);
    return kInvalidValue;
  }
  const standin::Gemm gemm = describe(*descriptor, *a, *b, *c, *d);
  if (!gemm.valid() || wanted < 1) return kInvalidValue;
  const std::string_view fault = standin::variable("STANDIN_HIPBLASLT_FAULT");
  *found = fault == "no_algorithm" || (fault == "no_epilogue" && descriptor->has_bias()) ? 0 : 1;
  const bool split = gemm.k >= kSplitFrom && preference->workspace_bytes >= kSplitBytes;
  const std::size_t bytes = split ? kSplitBytes : 0;
  if (*found == 1) results[0] = {{kAlgorithmMark, bytes}, preference->workspace_bytes, bytes};
  return kOk;
}

STANDIN_EXPORT int hipblasLtMatmul(const Handle* handle, const Descriptor* descriptor,
                                   const float* alpha, const void* a, const Layout* a_layout,
                                   const void* b, const Layout* b_layout, const float* beta,
                                   const void* c, const Layout* c_layout, void* d,
                                   const Layout* d_layout, const uint64_t* algorithm,
                                   void* workspace, std::size_t workspace_bytes, void* stream) {
  standin::Gemm gemm = describe(*descriptor, *a_layout, *b_layout, *c_layout, *d_layout);
  if (!gemm.valid() || c == nullptr || algorithm[0] != kAlgorithmMark ||
      workspace_bytes < algorithm[1]) {
    return kInvalidValue;
  }
  gemm.alpha = *alpha;
  gemm.beta = *beta;
  gemm.a.data = a;
  gemm.b.data = b;
  gemm.c.data = c;
  gemm.d.data = d;
  if (descriptor->has_bias()) {
    if (descriptor->bias == nullptr || descriptor->bias_type != d_layout->type)
      return kInvalidValue;
    if (gemm.beta != 0) return kNotSupported;
    gemm.c = {descriptor->bias};  // One value for each row, in every column and batch.
    gemm.beta = standin::variable("STANDIN_HIPBLASLT_FAULT") == "loses_bias" ? 0 : 1;
  }
  const auto letter = [](int transpose) { return transpose == 111 ? 'N' : 'T'; };
  const std::string layout = {letter(gemm.a.transpose), letter(gemm.b.transpose)};
  if (standin::variable("STANDIN_HIPBLASLT_FAULT") == "layout_" + layout) return kOk;
  hipGetLastError();
  if (!gemm.load_kernel()) return kInternal;
  const auto work = [=, memory = handle->memory, used = static_cast<int64_t>(algorithm[1])] {
    standin::touch(memory, 1, "hipBLASLt's handle");
    if (*static_cast<char*>(memory) != 0) standin::abort_with("hipBLASLt's counter is not 0");
    standin::touch(workspace, used, "the workspace");
    gemm();
  };
  return standin::launch(stream, work) == 0 ? kOk : kInternal;
}
