// MAGMA's GEMM reports no errors, so everything that could go wrong is ruled out beforehand.
#include <algorithm>
#include <cstdint>
#include <memory>

#include "providers/blas_common/gpu_gemm.hpp"
#include "providers/blas_common/hip_guards.hpp"
#include "providers/blas_common/library_file.hpp"
#include "providers/blas_common/tensile_data.hpp"
#include "providers/magma/api.hpp"

namespace rocd::impl::magma {
namespace {

using blas::Gemm;
using blas::Matrix;

constexpr const char* kVendor = "MAGMA";

bool is_dense(const Matrix& matrix) { return matrix.ld == matrix.rows; }

/// The batched kernels compute offsets in `int`, whatever the width of the interface, and look a
/// tile past the end.
bool fits_batched_kernels(const Gemm& gemm) {
  constexpr int64_t kTile = 256;
  return std::ranges::all_of(std::array{&gemm.a, &gemm.b, &gemm.out}, [&](const Matrix* matrix) {
    return matrix->span(gemm.batch) + kTile * matrix->ld <= blas::kInt32Limit;
  });
}

template <class Int>
class Queue final : public blas::Session {
 public:
  Queue(const Hip& hip, const Api<Int>& api, const Launch& launch)
      : hip_(hip), api_(api), stream_(launch.stream), hipblas_(nullptr, api.hipblasDestroy) {
    if (api_.hipblasCreate != nullptr) open_hipblas();
    // This makes the device current, which it already is.
    api_.magma_queue_create_from_hip_internal(launch.device.id, stream_, hipblas_.get(), nullptr,
                                              &queue_, "rocm_dispatch", "", 0);
    // Only the queue's hipSPARSE handle can have failed, and GEMM does not use it.
    hip_.hipGetLastError();
  }

  ~Queue() override { api_.magma_queue_destroy_internal(queue_, "rocm_dispatch", "", 0); }

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  void run(const blas::GemmCall& call) override {
    const Gemm& gemm = call.gemm;
    const bool batched = gemm.batch > 1 && fits_batched_kernels(gemm);
    if (batched && !has_pointer_arrays_) {
      blas::require_room(hip_, 3 * sizeof(void*) * kMaxBatch, "MAGMA's batch pointers");
      has_pointer_arrays_ = true;
    }
    if (hipblas_) {
      api_.hipblasSetAtomicsMode(hipblas_.get(), call.deterministic ? 0 : 1);
    } else if (call.deterministic) {
      throw Declined(
          {"missing_symbol", "without hipblasSetAtomicsMode, atomics cannot be ruled out", {}});
    }
    if (gemm.separate_c) copy_c_to_out(gemm);
    if (gemm.type == ROCD_TYPE_F64) {
      multiply<double>(gemm, api_.magma_dgemm,
                       batched ? api_.magmablas_dgemm_batched_strided : nullptr);
    } else {
      multiply<float>(gemm, api_.magma_sgemm,
                      batched ? api_.magmablas_sgemm_batched_strided : nullptr);
    }
  }

 private:
  /// With a handle of its own making, MAGMA would hide these failures and compute nothing. Before
  /// ROCm 7, say, rocBLAS has kernels only for the first arch that the process uses it on.
  void open_hipblas() {
    void* handle = nullptr;
    blas::require_success(hip_, api_.hipblasCreate(&handle), "hipblasCreate");
    hipblas_.reset(handle);

    constexpr int kSide = 16;
    constexpr int kElements = kSide * kSide;
    const blas::DeviceBuffer trial(hip_, 2 * sizeof(float) * kElements, "a trial product");
    auto* in = static_cast<float*>(trial.data());
    const float one = 1;
    api_.hipblasSetStream(handle, stream_);
    api_.hipblasSetAtomicsMode(handle, 0);
    blas::require_success(
        hip_,
        api_.hipblasSgemm(handle, blas::kNoTranspose, blas::kNoTranspose, kSide, kSide, kSide, &one,
                          in, kSide, in, kSide, &one, in + kElements, kSide),
        "hipblasSgemm");
  }

  void copy_c_to_out(const Gemm& gemm) const {
    const int64_t elements = gemm.m * gemm.n;
    const bool in_one_piece = gemm.c.batch_stride == elements && gemm.out.batch_stride == elements;
    const int64_t pieces = in_one_piece ? 1 : gemm.batch;
    const int64_t bytes = gemm.batch / pieces * elements * type_bytes(gemm.type);
    for (int64_t index = 0; index < pieces; ++index) {
      const Gemm one = gemm.member(index);
      hip_.hipMemcpyAsync(one.out.data, one.c.data, bytes, hip::kCopyDeviceToDevice, stream_);
      blas::check_launch(hip_, "copying c for MAGMA");
    }
  }

  template <class T>
  void multiply(const Gemm& gemm, typename Api<Int>::template Gemm<T>* single,
                typename Api<Int>::template BatchedGemm<T>* batched) const {
    const auto narrow = [](int64_t value) { return static_cast<Int>(value); };
    const auto data = [](const Matrix& matrix) { return static_cast<T*>(matrix.data); };
    const auto alpha = static_cast<T>(gemm.alpha);
    const auto beta = static_cast<T>(gemm.beta);
    if (batched != nullptr) {
      const Gemm& g = gemm;
      batched(g.a.transpose, g.b.transpose, narrow(g.m), narrow(g.n), narrow(g.k), alpha, data(g.a),
              narrow(g.a.ld), narrow(g.a.batch_stride), data(g.b), narrow(g.b.ld),
              narrow(g.b.batch_stride), beta, data(g.out), narrow(g.out.ld),
              narrow(g.out.batch_stride), narrow(g.batch), queue_);
      blas::check_launch(hip_, kVendor);
      return;
    }
    for (int64_t index = 0; index < gemm.batch; ++index) {
      const Gemm g = gemm.member(index);
      single(g.a.transpose, g.b.transpose, narrow(g.m), narrow(g.n), narrow(g.k), alpha, data(g.a),
             narrow(g.a.ld), data(g.b), narrow(g.b.ld), beta, data(g.out), narrow(g.out.ld),
             queue_);
      blas::check_launch(hip_, kVendor);
    }
  }

  const Hip& hip_;
  Api<Int> api_;
  void* stream_;
  std::unique_ptr<void, int (*)(void*)> hipblas_;
  void* queue_ = nullptr;
  bool has_pointer_arrays_ = false;
};

/// Both widths export the same names. A 32-bit build writes only half of each slot.
bool has_64_bit_integers(void* library) {
  Api<int64_t> api{};
  ROCD_BIND(library, api, magma_version);
  int64_t slots[3] = {-1, -1, -1};
  api.magma_version(&slots[0], &slots[1], &slots[2]);
  return slots[0] >= 0;
}

template <class Int>
std::unique_ptr<Kernels> start(const Hip& hip, void* library) {
  Api<Int> api{};
  ROCD_BIND(library, api, magma_init);
  ROCD_BIND(library, api, magma_queue_create_from_hip_internal);
  ROCD_BIND(library, api, magma_queue_destroy_internal);
  ROCD_BIND(library, api, magma_sgemm);
  ROCD_BIND(library, api, magma_dgemm);
  ROCD_BIND(library, api, magmablas_sgemm_batched_strided);
  ROCD_BIND(library, api, magmablas_dgemm_batched_strided);
  if (find_symbol(library, "hipblasCreate") != nullptr) {
    ROCD_BIND(library, api, hipblasCreate);
    ROCD_BIND(library, api, hipblasSetStream);
    ROCD_BIND(library, api, hipblasDestroy);
    ROCD_BIND(library, api, hipblasSetAtomicsMode);
    ROCD_BIND(library, api, hipblasSgemm);
  }
  if (const Int status = api.magma_init(); status != 0) {
    // A failed init is counted too, and the next would report success.
    ROCD_BIND(library, api, magma_finalize);
    api.magma_finalize();
    throw Declined({"vendor_error", text("magma_init returned {}", status), {}});
  }
  return blas::make_gemm_kernels(hip, kVendor, [&hip, api](const Launch& launch) {
    return std::make_unique<Queue<Int>>(hip, api, launch);
  });
}

class MagmaCandidate final : public Candidate {
 public:
  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    const auto gemm = blas::to_column_major(problem, blas::kInt32Limit, why);
    if (!gemm) return false;
    if (!gemm->separate_c || (is_dense(gemm->c) && is_dense(gemm->out))) return true;
    why.decline("layout",
                "MAGMA works in place, and c is copied to out only if both are dense; their "
                "leading dimensions are {} and {}, not {}",
                gemm->c.ld, gemm->out.ld, gemm->m);
    return why.fix("Pass out as c, or make both dense");
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    const Hip& hip = loader.hip();
    void* library = loader.load(file);
    return has_64_bit_integers(library) ? start<int64_t>(hip, library)
                                        : start<int32_t>(hip, library);
  }

  [[nodiscard]] int rank(rocd_op, rocd_type) const override { return ROCD_RANK_VENDOR + 10; }
};

void check_backend(Candidate& candidate) {
  const ElfFile& elf = *candidate.file.elf;
  if (elf.exports("magma_queue_create_from_cuda_internal") &&
      !elf.exports("magma_queue_create_from_hip_internal")) {
    candidate.rejection = Reason{"wrong_backend", "it is a CUDA build of MAGMA, not a HIP build",
                                 "Install a MAGMA that was built for ROCm"};
  }
  blas::require_exports(candidate,
                        {"magma_queue_create_from_hip_internal", "magma_queue_destroy_internal",
                         "magma_init", "magma_version", "magma_sgemm", "magma_dgemm",
                         "magmablas_sgemm_batched_strided", "magmablas_dgemm_batched_strided"});
}

/// magma_sgemm is a call to rocBLAS, through hipBLAS, and aborts when that does.
void check_rocblas(Candidate& candidate, const LoadPlan& plan, const Gpu& gpu) {
  if (candidate.rejection) return;
  const auto rocblas = std::ranges::find_if(plan.files, [](const FoundFile& file) {
    return file.elf && file.elf->exports("rocblas_create_handle");
  });
  if (rocblas != plan.files.end()) return blas::check_rocblas_kernels(candidate, *rocblas, gpu);
  candidate.unproven = true;
  candidate.notes.push_back(
      {"rocblas_not_found", "rocBLAS is not among its dependencies, so its data is unchecked", {}});
}

Candidates discover(Loader& loader, const Device& device) {
  return blas::candidates_for<MagmaCandidate>(
      loader, "magma", blas::library_named("libmagma", "magma_init"), [&](Candidate& candidate) {
        candidate.version = blas::library_version(candidate.file);
        candidate.operations = ROCD_BIT(ROCD_OP_GEMM);
        // magma_hgemm accumulates in f16, and there is no bf16.
        candidate.types = ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F64);
        candidate.features = ROCD_FEATURE_DETERMINISTIC;
        check_backend(candidate);
        check_rocblas(candidate, check_loadable(candidate, loader), *device.gpu);
        if (candidate.rejection) return;
        candidate.rejection = missing_gpu_code(candidate.file.elf->gpu_code(), *device.gpu);
      });
}

}  // namespace

extern const Provider kProvider{
    "magma",
    ROCD_DEVICE_ROCM,
    ROCD_BIT(ROCD_OP_GEMM),
    "Run `rocm-dispatch fetch magma`, or set MAGMA_HOME to a ROCm build of MAGMA 2.6 or later",
    discover,
    make_blank<MagmaCandidate>};

}  // namespace rocd::impl::magma
