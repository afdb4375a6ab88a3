// Finds builds of MAGMA, and judges each together with the rocBLAS that it calls. Its GEMM reports
// no errors, so everything that could go wrong is ruled out beforehand.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "providers/blas_common/gpu_gemm.hpp"
#include "providers/blas_common/handles.hpp"
#include "providers/blas_common/hazards.hpp"
#include "providers/blas_common/tensile_data.hpp"
#include "providers/hip_guards.hpp"
#include "providers/magma/api.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::magma {
namespace {

using blas::Gemm;
using blas::Matrix;

constexpr const char* kVendor = "MAGMA";

/// The batched kernels compute offsets in `int`, whatever the width of the interface, and look a
/// tile past the end.
bool fits_batched_kernels(const Gemm& gemm) {
  constexpr int64_t kTile = 256;
  return std::ranges::all_of(std::array{&gemm.a, &gemm.b, &gemm.out}, [&](const Matrix* matrix) {
    return matrix->span(gemm.batch) + kTile * matrix->ld <= blas::kInt32Limit;
  });
}

/// A queue's hipSPARSE handle sets itself up on the null stream, which would invalidate the capture
/// of any stream that synchronizes with that one.
void decline_if_null_stream_is_barred(const Hip& hip) {
  int status = 0;
  if (hip.hipStreamIsCapturing(nullptr, &status) == hip::kSuccess) return;
  hip.hipGetLastError();
  throw Declined({"stream_unusable", "MAGMA cannot make a queue while a blocking stream captures",
                  "Call rocd_prepare on this stream before any stream starts to capture"});
}

template <class Int>
class Queue final : public blas::StreamHandle {
 public:
  /// `tried_types` is shared by the device's queues: a capturing stream cannot run a trial.
  Queue(const Hip& hip, const Api<Int>& api, const blas::HandleMaker& maker, const Launch& launch,
        std::atomic<uint32_t>& tried_types)
      : hip_(hip), api_(api), hipblas_(nullptr, api.hipblasDestroy), tried_types_(tried_types) {
    decline_if_null_stream_is_barred(hip);
    // With a handle of its own making, MAGMA would hide a failure to make it.
    if (maker.create != nullptr) hipblas_.reset(maker.make(hip));
    // This binds the handle to the stream, and makes the device current, which it already is.
    api_.magma_queue_create_from_hip_internal(launch.device.id, launch.stream, hipblas_.get(),
                                              nullptr, &queue_, "rocm_dispatch", "", 0);
    // Only the queue's hipSPARSE handle can have failed, and GEMM does not use it.
    hip_.hipGetLastError();
  }

  ~Queue() override { api_.magma_queue_destroy_internal(queue_, "rocm_dispatch", "", 0); }

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  void run(const blas::GemmCall& call) override {
    if (hipblas_) {
      set_up_hipblas(call);
    } else if (call.deterministic) {
      throw Declined(
          {"missing_symbol", "without hipblasSetAtomicsMode, atomics cannot be ruled out", {}});
    }
    const Gemm& gemm = call.gemm;
    const bool batched = gemm.batch > 1 && fits_batched_kernels(gemm);
    if (batched && !has_pointer_arrays_) {
      // MAGMA aborts if it cannot allocate them.
      const DeviceBuffer trial(hip_, 3 * sizeof(void*) * kMaxBatch, "MAGMA's batch pointers");
      has_pointer_arrays_ = true;
    }
    if (gemm.type == ROCD_TYPE_F64) {
      multiply<double>(gemm, api_.magma_dgemm,
                       batched ? api_.magmablas_dgemm_batched_strided : nullptr);
    } else {
      multiply<float>(gemm, api_.magma_sgemm,
                      batched ? api_.magmablas_sgemm_batched_strided : nullptr);
    }
  }

 private:
  /// MAGMA would hide a refusal by hipBLAS, and compute nothing. A rocBLAS may lack one type's
  /// kernels, say, or have loaded only those for the first arch that the process used it on.
  template <class T>
  void try_hipblas(HipblasGemm<T>* function, const char* name) const {
    constexpr int kSide = 16;
    constexpr int kElements = kSide * kSide;
    const DeviceBuffer trial(hip_, 2 * sizeof(T) * kElements, "a trial product");
    auto* in = static_cast<T*>(trial.data());
    const T one = 1;
    require_success(hip_,
                    function(hipblas_.get(), blas::kNoTranspose, blas::kNoTranspose, kSide, kSide,
                             kSide, &one, in, kSide, in, kSide, &one, in + kElements, kSide),
                    name);
  }

  void set_up_hipblas(const blas::GemmCall& call) {
    require_success(hip_, api_.hipblasSetAtomicsMode(hipblas_.get(), call.deterministic ? 0 : 1),
                    "hipblasSetAtomicsMode");
    const rocd_type type = call.gemm.type;
    if ((tried_types_ & ROCD_BIT(type)) != 0) return;
    if (type == ROCD_TYPE_F64) {
      try_hipblas(api_.hipblasDgemm, "hipblasDgemm");
    } else {
      try_hipblas(api_.hipblasSgemm, "hipblasSgemm");
    }
    tried_types_ |= ROCD_BIT(type);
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
      check_launch(hip_, kVendor);
      return;
    }
    for (int64_t index = 0; index < gemm.batch; ++index) {
      const Gemm g = gemm.member(index);
      single(g.a.transpose, g.b.transpose, narrow(g.m), narrow(g.n), narrow(g.k), alpha, data(g.a),
             narrow(g.a.ld), data(g.b), narrow(g.b.ld), beta, data(g.out), narrow(g.out.ld),
             queue_);
      check_launch(hip_, kVendor);
    }
  }

  const Hip& hip_;
  Api<Int> api_;
  std::unique_ptr<void, int (*)(void*)> hipblas_;
  void* queue_ = nullptr;
  bool has_pointer_arrays_ = false;
  std::atomic<uint32_t>& tried_types_;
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
std::unique_ptr<Kernels> start(const Hip& hip, void* library,
                               const blas::GemmCandidate& candidate) {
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
    ROCD_BIND(library, api, hipblasDestroy);
    ROCD_BIND(library, api, hipblasSetAtomicsMode);
    ROCD_BIND(library, api, hipblasSgemm);
    ROCD_BIND(library, api, hipblasDgemm);
  }
  if (const Int status = api.magma_init(); status != 0) {
    // A failed init is counted too, and the next would report success.
    ROCD_BIND(library, api, magma_finalize);
    api.magma_finalize();
    throw Declined({"vendor_error", text("magma_init returned {}", status), {}});
  }
  const blas::HandleMaker maker{library, api.hipblasCreate, "hipblasCreate",
                                blas::fatal_bytes_of_rocblas(candidate.hazards)};
  const auto tried_types = std::make_shared<std::atomic<uint32_t>>(0);
  return candidate.make_kernels(hip, [&hip, api, maker, tried_types](const Launch& launch) {
    return std::make_unique<Queue<Int>>(hip, api, maker, launch, *tried_types);
  });
}

class MagmaCandidate final : public blas::GemmCandidate {
 public:
  MagmaCandidate() : GemmCandidate({kVendor, blas::Addends::kNone, blas::Workspace::kInHandle}) {}

  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    const auto gemm = lower(problem, why);
    // rocBLAS only ever gets one product of a batch.
    return gemm && blas::is_safe(hazards, problem, gemm->member(0), why);
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    const Hip& hip = loader.hip();
    void* library = loader.load(file);
    return has_64_bit_integers(library) ? start<int64_t>(hip, library, *this)
                                        : start<int32_t>(hip, library, *this);
  }

  [[nodiscard]] Rank rank(const Problem& problem) const override {
    const auto gemm = blas::to_column_major_in_place(problem, blas::kInt32Limit);
    if (gemm && gemm->batch > 1) {
      return {ROCD_RANK_VENDOR - 1,
              "MAGMA runs a batch on generic kernels of its own, and not on rocBLAS's tuned ones",
              /*is_lowered=*/true};
    }
    return {ROCD_RANK_VENDOR + 10, "it runs a single product on rocBLAS's own kernels"};
  }

  [[nodiscard]] bool ranks_by_shape(rocd_op) const override { return true; }
};

void check_backend(Candidate& candidate) {
  const ElfFile& elf = *candidate.file.elf;
  if (elf.exports("magma_queue_create_from_cuda_internal") &&
      !elf.exports("magma_queue_create_from_hip_internal")) {
    candidate.rejection = Reason{"wrong_backend", "it is a CUDA build of MAGMA, not a HIP build",
                                 "Install a MAGMA that was built for ROCm"};
  }
  require_exports(candidate,
                  {"magma_queue_create_from_hip_internal", "magma_queue_destroy_internal",
                   "magma_init", "magma_version", "magma_sgemm", "magma_dgemm",
                   "magmablas_sgemm_batched_strided", "magmablas_dgemm_batched_strided"});
}

/// magma_sgemm is a call to rocBLAS, through hipBLAS, and aborts when that does.
void check_rocblas(Candidate& candidate, const LoadPlan& plan, const Gpu& gpu) {
  if (candidate.rejection) return;
  if (const FoundFile* rocblas = blas::rocblas_in(plan)) {
    return blas::check_rocblas_kernels(candidate, *rocblas, gpu);
  }
  candidate.unproven = true;
  candidate.notes.push_back(
      {"rocblas_not_found", "rocBLAS is not among its dependencies, so its data is unchecked", {}});
}

Candidates discover(Loader& loader, const Device& device) {
  return blas::gemm_candidates<MagmaCandidate>(
      loader, *device.gpu, "magma", library_named("libmagma", "magma_init"),
      [&](MagmaCandidate& candidate) {
        candidate.version = library_version(candidate.file);
        // magma_hgemm accumulates in f16, and there is no bf16.
        candidate.types = ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F64);
        candidate.features = ROCD_FEATURE_DETERMINISTIC;
        check_backend(candidate);
        const LoadPlan plan = check_loadable(candidate, loader);
        check_rocblas(candidate, plan, *device.gpu);
        candidate.hazards = blas::hand_over_hazards(plan, loader.choose_hip(), *device.gpu);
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
