// MAGMA's GEMM reports no errors, so everything that could go wrong is ruled out beforehand.
#include "providers/magma/kernels.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "providers/blas_common/handles.hpp"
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
  return candidate.make_kernels(hip, kVendor, blas::Workspace::kInHandle,
                                [&hip, api, maker, tried_types](const Launch& launch) {
                                  return std::make_unique<Queue<Int>>(hip, api, maker, launch,
                                                                      *tried_types);
                                });
}

}  // namespace

std::unique_ptr<Kernels> load_kernels(Loader& loader, const blas::GemmCandidate& candidate) {
  const Hip& hip = loader.hip();
  void* library = loader.load(candidate.file);
  return has_64_bit_integers(library) ? start<int64_t>(hip, library, candidate)
                                      : start<int32_t>(hip, library, candidate);
}

}  // namespace rocd::impl::magma
