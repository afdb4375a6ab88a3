// Finds builds of MAGMA, and judges each together with the rocBLAS that it calls.
#include <memory>

#include "providers/blas_common/hazards.hpp"
#include "providers/blas_common/tensile_data.hpp"
#include "providers/magma/kernels.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::magma {
namespace {

class MagmaCandidate final : public blas::GemmCandidate {
 public:
  MagmaCandidate() : GemmCandidate(blas::Addends::kNone) {}

  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    const auto gemm = lower(problem, why);
    // rocBLAS only ever gets one product of a batch.
    return gemm && blas::is_safe(hazards, problem, gemm->member(0), why);
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    return load_kernels(loader, *this);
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

  [[nodiscard]] bool ranks_by_shape() const override { return true; }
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
  return candidates_for<MagmaCandidate>(
      loader, "magma", library_named("libmagma", "magma_init"), [&](MagmaCandidate& candidate) {
        candidate.version = library_version(candidate.file);
        candidate.operations = ROCD_BIT(ROCD_OP_GEMM);
        // magma_hgemm accumulates in f16, and there is no bf16.
        candidate.types = ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F64);
        candidate.features = ROCD_FEATURE_DETERMINISTIC;
        check_backend(candidate);
        const LoadPlan plan = check_loadable(candidate, loader);
        check_rocblas(candidate, plan, *device.gpu);
        candidate.hazards = blas::hand_over_hazards(plan, loader.choose_hip(), *device.gpu);
        candidate.look_for_copy_kernel(loader, *device.gpu);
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
