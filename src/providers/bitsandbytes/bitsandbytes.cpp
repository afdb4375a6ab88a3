// A bitsandbytes package holds one file for each HIP version. This finds them and judges each.
#include <algorithm>
#include <memory>

#include "providers/bitsandbytes/kernels.hpp"
#include "providers/bitsandbytes/limits.hpp"
#include "providers/bitsandbytes/release.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::bitsandbytes {
namespace {

// Its quantize turns NaN and infinities into ordinary weights, which no caller can foresee.
constexpr uint32_t kOperations = ROCD_BIT(ROCD_OP_DEQUANTIZE_4BIT) | ROCD_BIT(ROCD_OP_MATMUL_4BIT);
constexpr const char* kTypicalExport = "cdequantize_blockwise_fp32_nf4";

class BitsandbytesCandidate final : public Candidate {
 public:
  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    if (!within_limits(problem, version, wave_size, why)) return false;
    if (problem.op != ROCD_OP_MATMUL_4BIT || !product_is_miscompiled) return true;
    why.decline("known_fault",
                "built with a clang before 20, its product cuts partial sums to integers");
    return why.fix("Use ROCm 7 or later, and the package's file for it");
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    return load_kernels(loader, file, release_of(version));
  }

  [[nodiscard]] Rank rank(const Problem&) const override {
    return {ROCD_RANK_VENDOR, "its kernels are those of the format's own library"};
  }

  /// The wave size, plus 1 if miscompiled. Snapshots store it, so it keeps that meaning.
  [[nodiscard]] int64_t saved_state() const override {
    return wave_size + (product_is_miscompiled ? 1 : 0);
  }
  void restore(int64_t saved_state) override {
    wave_size = static_cast<int>(saved_state & ~1);
    product_is_miscompiled = (saved_state & 1) != 0;
  }

  int wave_size = 0;
  bool product_is_miscompiled = false;
};

/// The CUDA, XPU and CPU builds export the same names. The released HIP builds do not name the HIP
/// runtime as a dependency, and reach it through hipBLAS.
void check_backend(Candidate& candidate) {
  const auto is_hip = [](const std::string& name) {
    return name.starts_with("libamdhip64") || name.starts_with("libhipblas");
  };
  if (std::ranges::any_of(candidate.file.elf->needed(), is_hip)) return;
  candidate.rejection =
      Reason{"wrong_backend", "it is not a HIP build: it needs neither the HIP runtime nor hipBLAS",
             "Use one of the package's libbitsandbytes_rocm*.so files"};
}

void compare_with_runtime(Candidate& candidate, const std::optional<Version>& runtime) {
  const auto built = built_for_hip(candidate.file);
  if (!built || !runtime) return;
  candidate.preference = closeness(*built, *runtime);
  if (candidate.rejection) return;
  if (built->major == runtime->major && built->minor == runtime->minor) return;
  candidate.notes.push_back(
      {"built_for_other_hip",
       text("built for {}.{}, and HIP is {}.{}; every symbol that it needs is there", built->major,
            built->minor, runtime->major, runtime->minor),
       {}});
}

void judge(BitsandbytesCandidate& candidate, Loader& loader, const Gpu& gpu) {
  candidate.wave_size = gpu.wave_size;
  candidate.operations = kOperations;
  candidate.types = ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F16) | ROCD_BIT(ROCD_TYPE_BF16);
  candidate.features = ROCD_FEATURE_DETERMINISTIC | ROCD_FEATURE_NESTED | ROCD_FEATURE_BIAS;
  check_backend(candidate);
  require_exports(candidate, {kTypicalExport});
  if (candidate.rejection) return;

  const std::optional<Version> runtime = loader.choose_hip().version;
  candidate.version = identify(candidate.file);
  candidate.unproven = is_newer_than_known(candidate.version);
  candidate.product_is_miscompiled = release_of(candidate.version).product == Product::kFused &&
                                     truncates_sums(*candidate.file.elf, runtime);
  check_loadable(candidate, loader);
  if (!candidate.rejection) {
    candidate.rejection = missing_gpu_code(candidate.file.elf->gpu_code(), gpu);
  }
  compare_with_runtime(candidate, runtime);
}

Candidates discover(Loader& loader, const Device& device) {
  const Wanted wanted{[](std::string_view name) {
                        return name.starts_with("libbitsandbytes_rocm") && name.ends_with(".so");
                      },
                      [](const ElfFile& elf) { return elf.exports(kTypicalExport); }};
  return candidates_for<BitsandbytesCandidate>(
      loader, "bitsandbytes", wanted,
      [&](BitsandbytesCandidate& candidate) { judge(candidate, loader, *device.gpu); });
}

}  // namespace

extern const Provider kProvider{"bitsandbytes",
                                ROCD_DEVICE_ROCM,
                                kOperations,
                                "Run `rocm-dispatch fetch bitsandbytes`, or install 0.49 or later "
                                "in the active Python environment",
                                discover,
                                make_blank<BitsandbytesCandidate>};

}  // namespace rocd::impl::bitsandbytes
