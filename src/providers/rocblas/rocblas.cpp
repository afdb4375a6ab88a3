#include <algorithm>
#include <cstdlib>
#include <memory>

#include "providers/blas_common/gpu_gemm.hpp"
#include "providers/blas_common/handles.hpp"
#include "providers/blas_common/hazards.hpp"
#include "providers/blas_common/tensile_data.hpp"
#include "providers/hip_guards.hpp"
#include "providers/rocblas/api.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::rocblas {
namespace {

constexpr int kNewestKnownSoname = 5;
constexpr const char* kBf16Variable = "ROCBLAS_INTERNAL_FP16_ALT_IMPL";

/// Indexed by rocd_type.
constexpr int kDataTypes[] = {kF64, kF32, kF16, kBf16};

/// Returned while arguments are checked or a kernel is chosen, before anything is queued. Running
/// out of memory is not among them: it can stop the second of a product's kernels.
constexpr int kRefusals[] = {kNotImplemented, kInvalidSize, kInvalidValue, kExcludedFromBuild};

class Handle final : public blas::StreamHandle {
 public:
  Handle(const Hip& hip, const Api& api, const blas::HandleMaker& maker, void* stream)
      : hip_(hip), api_(api), handle_(maker.make(hip), api.rocblas_destroy_handle) {
    void* handle = handle_.get();
    require(api_.rocblas_set_stream(handle, stream), "rocblas_set_stream");
    require(api_.rocblas_set_pointer_mode(handle, kScalarsOnHost), "rocblas_set_pointer_mode");
  }

  void run(const blas::GemmCall& call) override {
    require(api_.rocblas_set_atomics_mode(handle_.get(),
                                          call.deterministic ? kAtomicsForbidden : kAtomicsAllowed),
            "rocblas_set_atomics_mode");
    const int status = call.gemm.type == ROCD_TYPE_F64 ? multiply<double>(call.gemm, kF64)
                                                       : multiply<float>(call.gemm, kF32);
    constexpr const char* kFunction = "rocblas_gemm_strided_batched_ex";
    if (std::ranges::count(kRefusals, status) != 0) require(status, kFunction);
    // Looking for a kernel in each module in turn leaves errors behind that are not the host's.
    hip_.hipGetLastError();
    if (status != kSuccess && status != kPerformanceDegraded) {
      fail(ROCD_LAUNCH_FAILED, "{} returned status {}", kFunction, status);
    }
  }

 private:
  void require(int status, const char* function) const { require_success(hip_, status, function); }

  template <class Scalar>
  [[nodiscard]] int multiply(const blas::Gemm& g, int compute_type) const {
    const auto narrow = [](int64_t value) { return static_cast<int>(value); };
    const auto alpha = static_cast<Scalar>(g.alpha);
    const auto beta = static_cast<Scalar>(g.beta);
    const int type = kDataTypes[g.type], result = kDataTypes[g.result_type];
    return api_.rocblas_gemm_strided_batched_ex(
        handle_.get(), g.a.transpose, g.b.transpose, narrow(g.m), narrow(g.n), narrow(g.k), &alpha,
        g.a.data, type, narrow(g.a.ld), g.a.batch_stride, g.b.data, type, narrow(g.b.ld),
        g.b.batch_stride, &beta, g.c.data, result, narrow(g.c.ld), g.c.batch_stride, g.out.data,
        result, narrow(g.out.ld), g.out.batch_stride, narrow(g.batch), compute_type,
        kStandardAlgorithm, 0, 0);
  }

  const Hip& hip_;
  Api api_;
  std::unique_ptr<void, int (*)(void*)> handle_;
};

class RocblasCandidate final : public blas::GemmCandidate {
 public:
  RocblasCandidate()
      : GemmCandidate({"rocBLAS", blas::Addends::kMatrix, blas::Workspace::kInHandle}) {}

  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    if (problem.type == ROCD_TYPE_F16 && (hazards & blas::kRoundsToBf16) != 0) {
      why.decline("accuracy", "{} makes it round f16 inputs to bf16", kBf16Variable);
      return why.fix("Unset {}", kBf16Variable);
    }
    return GemmCandidate::supports(problem, why);
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    const Hip& hip = loader.hip();
    void* library = loader.load(file);
    Api api{};
    ROCD_BIND(library, api, rocblas_create_handle);
    ROCD_BIND(library, api, rocblas_destroy_handle);
    ROCD_BIND(library, api, rocblas_set_stream);
    ROCD_BIND(library, api, rocblas_set_pointer_mode);
    ROCD_BIND(library, api, rocblas_set_atomics_mode);
    ROCD_BIND(library, api, rocblas_gemm_strided_batched_ex);
    const blas::HandleMaker maker{library, api.rocblas_create_handle, "rocblas_create_handle",
                                  blas::fatal_bytes_of_rocblas(hazards)};
    return make_kernels(hip, [&hip, api, maker](const Launch& launch) {
      return std::make_unique<Handle>(hip, api, maker, launch.stream);
    });
  }

  [[nodiscard]] Rank rank(const Problem& problem) const override {
    return blas::rank_of_product(
        problem, {ROCD_RANK_VENDOR, "its kernels are tuned by AMD for each GPU and shape"});
  }
};

bool rounds_to_bf16() {
  const char* given = std::getenv(kBf16Variable);
  return given != nullptr && std::strtol(given, nullptr, 10) != 0;
}

Candidates discover(Loader& loader, const Device& device) {
  return blas::gemm_candidates<RocblasCandidate>(
      loader, *device.gpu, "rocblas", library_named("librocblas", "rocblas_create_handle"),
      [&](RocblasCandidate& candidate) {
        const HipChoice hip = loader.choose_hip();
        candidate.version = blas::releases_of_rocblas(candidate.file, hip).version;
        candidate.unproven = candidate.version.major > kNewestKnownSoname;
        for (const rocd_type type : kTypes) candidate.types |= ROCD_BIT(type);
        candidate.operations = blas::kProducts;
        candidate.features =
            ROCD_FEATURE_DETERMINISTIC | ROCD_FEATURE_F32_RESULT | blas::kDequantizedFeatures;
        require_exports(candidate, {"rocblas_create_handle", "rocblas_set_atomics_mode",
                                    "rocblas_gemm_strided_batched_ex"});
        candidate.hazards =
            blas::hand_over_hazards(check_loadable(candidate, loader), hip, *device.gpu);
        if (rounds_to_bf16()) candidate.hazards |= blas::kRoundsToBf16;
        blas::check_rocblas_kernels(candidate, candidate.file, *device.gpu);
      });
}

}  // namespace

extern const Provider kProvider{"rocblas",
                                ROCD_DEVICE_ROCM,
                                blas::kProducts,
                                "Install ROCm's rocblas package; PyTorch's ROCm wheels include it",
                                discover,
                                make_blank<RocblasCandidate>,
                                /*variables=*/"ROCBLAS_ TENSILE_"};

}  // namespace rocd::impl::rocblas
