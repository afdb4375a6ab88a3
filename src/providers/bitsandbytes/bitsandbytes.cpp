// A bitsandbytes package holds one file for each HIP version. This finds them and judges each.
#include <algorithm>
#include <map>
#include <memory>

#include "loader/files.hpp"
#include "providers/bitsandbytes/kernels.hpp"
#include "providers/bitsandbytes/limits.hpp"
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

struct Range {
  Version first, end;
};

Range allowed_by_exports(const ElfFile& elf) {
  if (elf.exports("cgemm_4bit_fp16")) return {{0, 50, 0}, {1000, 0, 0}};
  if (elf.exports("cget_row_stats")) return {{0, 47, 0}, {0, 49, 0}};
  if (elf.exports_containing("kQuantizeBlockwise64").empty()) return {{0, 49, 0}, {0, 49, 2}};
  return {{0, 49, 2}, {0, 50, 0}};
}

std::optional<Version> version_after(std::string_view value, std::string_view marker) {
  const std::size_t at = value.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  return Version::parse(value.substr(at + marker.size()));
}

/// What the folders that hold packages contain. A package's many files share one listing.
using Listings = std::map<std::string, std::vector<std::string>>;

/// It exports no version. This is the package's, if that agrees with the exports; else the oldest
/// that they allow.
Version identify(const FoundFile& file, Listings& listings) {
  const Range range = allowed_by_exports(*file.elf);
  std::optional<Version> oldest;
  const auto [site, is_new] = listings.try_emplace(parent_of(parent_of(real_path(file.path))));
  if (is_new) site->second = list_directory(site->first);
  for (const std::string& name : site->second) {
    if (!name.starts_with("bitsandbytes-") || !name.ends_with(".dist-info")) continue;
    const auto version = version_after(name, "-");
    if (!version || *version < range.first || *version >= range.end) continue;
    // An interrupted upgrade leaves two.
    if (!oldest || *version < *oldest) oldest = version;
  }
  return oldest.value_or(range.first);
}

std::optional<Version> version_in_comments(const ElfFile& elf, std::string_view marker) {
  for (const std::string& comment : elf.comments()) {
    if (const auto version = version_after(comment, marker)) return version;
  }
  return std::nullopt;
}

/// The digits of libbitsandbytes_rocm714.so. No HIP had the major 1, so that starts a longer one.
std::optional<Version> version_in_name(const std::string& name) {
  const auto number = version_after(name, "_rocm");
  if (!number) return std::nullopt;
  const std::string digits = std::to_string(number->major);
  const std::size_t major_digits = digits[0] == '1' ? 2 : 1;
  if (digits.size() <= major_digits) return std::nullopt;
  return Version::parse(digits.substr(0, major_digits) + "." + digits.substr(major_digits));
}

/// Before clang 20, the built-in function that the fused product sums across lanes with takes only
/// integers, so the partial sums lose their fractions. ROCm has clang 20 from 7.0.
bool truncates_sums(const ElfFile& elf, const std::optional<Version>& runtime) {
  if (const auto clang = version_in_comments(elf, "AMD clang version ")) return clang->major < 20;
  return !runtime || runtime->major < 7;
}

/// Higher is better: the runtime's own minor version, then the nearest below, then the nearest
/// above.
int closeness(const Version& built, const Version& runtime) {
  constexpr int kStep = 1000;
  if (built.major != runtime.major) return 0;
  const int newer_by = built.minor - runtime.minor;
  return newer_by <= 0 ? 2 * kStep + newer_by : kStep - newer_by;
}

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
  // The HIP that it was built with: from the compiler's mark, else from the file name.
  auto built = version_in_comments(*candidate.file.elf, " roc-");
  if (!built) built = version_in_name(file_name_of(candidate.file.path));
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

void judge(BitsandbytesCandidate& candidate, Loader& loader, const Gpu& gpu, Listings& listings) {
  candidate.wave_size = gpu.wave_size;
  candidate.operations = kOperations;
  candidate.types = ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F16) | ROCD_BIT(ROCD_TYPE_BF16);
  candidate.features = ROCD_FEATURE_DETERMINISTIC | ROCD_FEATURE_NESTED | ROCD_FEATURE_BIAS;
  check_backend(candidate);
  require_exports(candidate, {kTypicalExport});
  if (candidate.rejection) return;

  const std::optional<Version> runtime = loader.choose_hip().version;
  candidate.version = identify(candidate.file, listings);
  candidate.unproven = candidate.version >= kFirstUnknown;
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
  Listings listings;
  return candidates_for<BitsandbytesCandidate>(
      loader, "bitsandbytes", wanted,
      [&](BitsandbytesCandidate& candidate) { judge(candidate, loader, *device.gpu, listings); });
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
