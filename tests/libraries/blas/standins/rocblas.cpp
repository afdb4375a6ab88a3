// A stand-in for rocBLAS. STANDIN_ROCBLAS_FAULT makes its GEMM misbehave:
//   segfault  It crashes.
//   nothing   It reports success and writes nothing.
//   atomics   It aborts if atomics are allowed.
//   no_f64    It has no kernels for f64.
//   a number  It returns that status.
#include "libraries/blas/standins/rocblas.hpp"

#include <csignal>
#include <cstdlib>
#include <optional>
#include <string>

#ifdef STANDIN_WITH_HIPBLASLT
extern "C" int hipblasLtCreate(void** handle);
extern "C" int hipblasLtDestroy(const void* handle);
#endif

// vendors.py finds this by its text, and may patch a copy as Debian does.
constexpr char kDataDirectory[64] = "/rocblas/library";
const char* volatile standin_data_directory = kDataDirectory;

struct RocblasHandle {
  int device = 0;
  void* stream = nullptr;
  void* workspace = nullptr;
  void* hipblaslt = nullptr;
  bool scalars_on_device = false;
  bool atomics = true;
};

namespace {

using standin::Type;

enum Status { kOk, kBadHandle, kNotImplemented, kBadPointer, kBadSize, kNoMemory, kInternal };

void initialise_tensile() {
  const char* given = std::getenv("ROCBLAS_TENSILE_LIBPATH");
  const std::string base =
      given != nullptr ? given : standin::own_directory("rocblas.") + standin_data_directory;
  if (standin::has_tensile_index(standin::arch_directory(base))) return;
  standin::abort_with("rocBLAS error: Cannot read " + base + "/TensileLibrary.dat");
}

std::optional<Type> type_of(int code) {
  switch (code) {
    case 150:
      return Type::f16;
    case 151:
      return Type::f32;
    case 152:
      return Type::f64;
    case 168:
      return Type::bf16;
    default:
      return std::nullopt;
  }
}

}  // namespace

int rocblas_create_handle(RocblasHandle** handle) {
  RocblasHandle made;
  if (hipGetDevice(&made.device) != 0) return kInternal;
  if (hipMalloc(&made.workspace, 4096) != 0) return kNoMemory;
#ifdef STANDIN_WITH_HIPBLASLT
  // Unless told, ROCm 7.0 uses it on none of the archs that the tests run on.
  if (standin::variable("ROCBLAS_USE_HIPBLASLT") == "1") hipblasLtCreate(&made.hipblaslt);
#endif
  *handle = new RocblasHandle(made);
  return kOk;
}

int rocblas_destroy_handle(RocblasHandle* handle) {
  if (handle == nullptr) return kBadHandle;
  if (hipFree(handle->workspace) != 0) standin::abort_with("rocBLAS error during freeing");
#ifdef STANDIN_WITH_HIPBLASLT
  if (handle->hipblaslt != nullptr) hipblasLtDestroy(handle->hipblaslt);
#endif
  delete handle;
  return kOk;
}

int rocblas_set_stream(RocblasHandle* handle, void* stream) {
  if (handle == nullptr) return kBadHandle;
  handle->stream = stream;
  return kOk;
}

STANDIN_EXPORT int rocblas_set_pointer_mode(RocblasHandle* handle, int mode) {
  handle->scalars_on_device = mode == 1;
  return kOk;
}

int rocblas_set_atomics_mode(RocblasHandle* handle, int mode) {
  handle->atomics = mode == 1;
  return kOk;
}

int standin_rocblas_gemm(RocblasHandle* handle, const standin::Gemm* gemm) {
  if (handle == nullptr) return kBadHandle;
  if (!gemm->valid()) return kBadSize;
  if (gemm->c.data == gemm->d.data && gemm->c.ld != gemm->d.ld) return kBadSize;
  int device = 0;
  if (hipGetDevice(&device) != 0) return kInternal;
  if (device != handle->device) standin::abort_with("rocBLAS: the handle is another device's");
  initialise_tensile();

  const std::string fault(standin::variable("STANDIN_ROCBLAS_FAULT"));
  if (fault == "segfault") {
    std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would turn it into an exit.
    std::raise(SIGSEGV);
  }
  if (fault == "nothing") return kOk;
  if (fault == "no_f64" && gemm->type == Type::f64) return kNotImplemented;
  if (fault == "atomics" && handle->atomics) standin::abort_with("rocBLAS: atomics are allowed");
  if (const auto status = std::strtol(fault.c_str(), nullptr, 10)) return static_cast<int>(status);

  // Tensile clears the errors of its own search for a kernel, and the host's with them.
  hipGetLastError();
  if (!gemm->load_kernel()) return kInternal;
  const auto work = [product = *gemm, workspace = handle->workspace] {
    standin::touch(workspace, 4096, "rocBLAS's workspace");
    product();
  };
  return standin::launch(handle->stream, work) == 0 ? kOk : kInternal;
}

STANDIN_EXPORT int rocblas_gemm_strided_batched_ex(
    RocblasHandle* handle, int trans_a, int trans_b, int m, int n, int k, const void* alpha,
    const void* a, int a_type, int lda, int64_t stride_a, const void* b, int b_type, int ldb,
    int64_t stride_b, const void* beta, const void* c, int c_type, int ldc, int64_t stride_c,
    void* d, int d_type, int ldd, int64_t stride_d, int batch, int compute_type, int algorithm,
    int32_t /*solution*/, uint32_t flags) {
  if (handle == nullptr) return kBadHandle;
  if (a == nullptr || b == nullptr || d == nullptr || handle->scalars_on_device) return kBadPointer;
  const auto type = type_of(a_type);
  const Type compute = type == Type::f64 ? Type::f64 : Type::f32;
  if (!type || b_type != a_type || c_type != d_type ||
      (d_type != a_type && d_type != compute_type) || type_of(compute_type) != compute ||
      algorithm != 0 || flags != 0) {
    return kNotImplemented;
  }
  const standin::Gemm gemm{*type,
                           m,
                           n,
                           k,
                           batch,
                           rocd::reference::load(compute, alpha),
                           rocd::reference::load(compute, beta),
                           {a, lda, standin::tensile_stride(stride_a), trans_a},
                           {b, ldb, standin::tensile_stride(stride_b), trans_b},
                           {c, ldc, standin::tensile_stride(stride_c)},
                           {d, ldd, standin::tensile_stride(stride_d)},
                           *type_of(d_type)};
  return standin_rocblas_gemm(handle, &gemm);
}
