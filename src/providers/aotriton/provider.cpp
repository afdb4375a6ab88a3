// AOTriton's flash attention.
#include "providers/provider.hpp"

#include "platform/arch.hpp"
#include "providers/aotriton/install.hpp"
#include "providers/aotriton/kernels.hpp"
#include "providers/aotriton/limits.hpp"
#include "providers/aotriton/staged_mask.hpp"
#include "providers/attention_common/fixup_module.hpp"
#include "support/hash.hpp"

namespace rocd::impl::aotriton {
namespace {

constexpr const char* kName = "aotriton";
constexpr uint32_t kOperations =
    ROCD_BIT(ROCD_OP_ATTENTION_FORWARD) | ROCD_BIT(ROCD_OP_ATTENTION_BACKWARD);

bool can_build_fixups(const std::string& processor) {
  const Arch* arch = find_arch(processor);
  return arch != nullptr && arch->has_kernels && first_release_for(processor).has_value();
}

/// AOTriton gives such a call one workgroup for each head of each sequence.
bool is_decode_on_few_heads(const Problem& problem, int compute_units) {
  constexpr int64_t kMostDecodeQueries = 16;
  const rocd_attention_problem& call = problem.as.attention;
  // Dropout means training, whose backward call must go to the same provider.
  return problem.op == ROCD_OP_ATTENTION_FORWARD && call.dropout == 0 &&
         call.seq_q <= kMostDecodeQueries && call.seq_k > call.seq_q &&
         call.batch * call.heads_q < compute_units;
}

class Library final : public Candidate {
 public:
  explicit Library(const Device& device)
      : processor_(device.gpu->target.processor), compute_units_(device.gpu->compute_units) {}

  Library(Loader& loader, const FoundFile& found, const Device& device,
          std::optional<std::string> fixups_path)
      : Library(device) {
    fixups_path_ = std::move(fixups_path);
    operations = kOperations;
    types = ROCD_BIT(ROCD_TYPE_F32) | ROCD_BIT(ROCD_TYPE_F16) | ROCD_BIT(ROCD_TYPE_BF16);
    // Forward's one atomic hands out whole tiles, and so changes no result. Backward is held to
    // kernels that have none.
    features = ROCD_FEATURE_DETERMINISTIC | ROCD_FEATURE_MASK | ROCD_FEATURE_BIAS |
               ROCD_FEATURE_BOOL_MASK | ROCD_FEATURE_DROPOUT | ROCD_FEATURE_DEVICE_OFFSET;
    if (!adopt_file(*this, kName, found)) return;
    try {
      install_ = inspect(*file.elf);
      version = install_.version;
      if (auto images = find_forward_images(file.path, install_, processor_))
        companions.push_back(std::move(*images));
    } catch (const Declined& declined) {
      rejection = declined.reason();
      return;
    }
    // Packed calls rely on details of the kernel that a known-answer test would not vouch for.
    if (install_.release->known) features |= ROCD_FEATURE_PACKED;
    if (install_.exports_backward) inspect_backward();
    note_doubts();
    check_loadable(*this, loader);
  }

  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    if (!sizes_fit(problem.as.attention, why) || !can_stage_mask(problem.as.attention, why))
      return false;
    const StagedMask mask(problem, nullptr);
    const AttentionCall call(mask.problem, *install_.release);
    if (call.needs_backward() && !has_backward(call, why)) return false;
    if (!computes_right(call, version, processor_, why)) return false;
    if (fixups_path_ || !call.needs_fixups()) return true;
    if (!why.asked()) return false;
    why.decline("no_fixup_kernel", "this call needs the fix-up kernels, and {} is not installed",
                fixups_name(kName, processor_));
    return can_build_fixups(processor_) &&
           why.fix("Build rocm_dispatch with {} in ROCM_DISPATCH_GPU_TARGETS", processor_);
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    const Hip& hip = loader.hip();
    return make_kernels(hip, loader.load(file), install_, processor_, fixups_path_);
  }

  [[nodiscard]] Rank rank(const Problem& problem) const override {
    if (is_decode_on_few_heads(problem, compute_units_)) {
      return {ROCD_RANK_BUILTIN - 1,
              "this is decode on fewer heads than the GPU has compute units, and AOTriton does "
              "not split keys among them",
              /*is_lowered=*/true};
    }
    if (problem.as.attention.mask.data != nullptr && !is_worth_staging(problem.as.attention)) {
      return {ROCD_RANK_BUILTIN - 1,
              "AOTriton needs copies of k and v and the mask as a bias, and skips no hidden tile",
              /*is_lowered=*/true};
    }
    return {ROCD_RANK_VENDOR, "its kernels are tuned by AMD for each GPU and shape"};
  }

  [[nodiscard]] bool ranks_by_shape(rocd_op) const override { return true; }

  [[nodiscard]] int64_t saved_state() const override {
    return (fixups_path_ ? kHasFixups : 0) | (install_.exports_backward ? kExportsBackward : 0) |
           missing_kernels_ << kMissingKernelsShift;
  }

  void restore(int64_t saved_state) override {
    if ((saved_state & kHasFixups) != 0) fixups_path_ = fixups_name(kName, processor_);
    install_.exports_backward = (saved_state & kExportsBackward) != 0;
    missing_kernels_ = saved_state >> kMissingKernelsShift;
    install_.release = &release_of(version);
  }

 private:
  // Snapshots store these bits, so a new fact takes a new one, above those of missing_kernels_.
  static constexpr int64_t kHasFixups = 1, kExportsBackward = 2, kMissingKernelsShift = 2;

  void inspect_backward() {
    for (std::size_t i = 0; i < kBackwardKernels.size(); ++i) {
      if (kBackwardKernels[i] == kVarlenPreprocess && !install_.release->varlen_preprocess)
        continue;
      std::optional<std::string> images =
          find_backward_images(file.path, *install_.release, processor_, kBackwardKernels[i]);
      if (images) {
        companions.push_back(std::move(*images));
      } else {
        missing_kernels_ |= 1 << i;
      }
    }
    // The generator comes from the Triton that a release pins, so no two are taken to agree.
    dropout_mask_id = stable_hash(text("{} {}", kName, version.str()));
  }

  [[nodiscard]] bool has_backward(const AttentionCall& call, Why why) const {
    if (call.release.has_backward() && install_.exports_backward && missing_kernels_ == 0) {
      return true;
    }
    if (!why.asked()) return false;
    const char* subject = call.backward ? "backward" : "dropout needs backward, which";
    if (!call.release.known) {
      why.decline("unsupported_version",
                  "{} is served only by known releases, and AOTriton {} is newer", subject,
                  version.str());
      return why.fix("Update rocm_dispatch");
    }
    if (!call.release.has_backward()) {
      why.decline("unsupported_version", "{} is served from AOTriton {}, and this is {}", subject,
                  first_release_that(&Release::has_backward).str(), version.str());
      return advise_installing(kOldestAdvised, why);
    }
    if (!install_.exports_backward) {
      why.decline("missing_symbol", "{} is not among its exports", subject);
      return why.fix("Install an unmodified AOTriton {}", version.str());
    }
    std::vector<std::string> missing;
    for (std::size_t i = 0; i < kBackwardKernels.size(); ++i) {
      if ((missing_kernels_ >> i & 1) != 0) missing.emplace_back(kBackwardKernels[i]);
    }
    why.decline("no_kernels_for_arch", "{} has no images of {} for {}", subject, join(missing),
                processor_);
    return why.fix("Install all the {} images of AOTriton {} in {}",
                   image_family(processor_, call.release), version.str(), images_root(file.path));
  }

  void note_doubts() {
    if (!install_.release->known) {
      notes.push_back({"unknown_release",
                       text("AOTriton {} is newer than any known, so it must first pass a "
                            "known-answer test",
                            version.str()),
                       "Update rocm_dispatch"});
    } else if (support_for(processor_, version) == Support::kExperimental) {
      notes.push_back({"experimental_arch",
                       text("{} is experimental in AOTriton {}, so it must first pass a "
                            "known-answer test",
                            processor_, version.str()),
                       {}});
    }
    unproven = !notes.empty();
  }

  std::string processor_;
  int compute_units_;
  std::optional<std::string> fixups_path_;
  Install install_;
  int64_t missing_kernels_ = 0;  ///< A bit for each of kBackwardKernels.
};

Candidates discover(Loader& loader, const Device& device) {
  const Wanted wanted = {[](std::string_view name) {
                           return name.starts_with("libaotriton") &&
                                  name.find(".so") != std::string_view::npos;
                         },
                         [](const ElfFile& elf) { return find_namespace(elf).has_value(); }};
  const std::vector<FoundFile> files = loader.find(wanted);
  if (files.empty()) return {};

  const std::optional<std::string> fixups_path = find_fixups(
      loader, fixups_name(kName, device.gpu->target.processor), kFixupNames[kFinishRows]);
  Candidates candidates;
  for (const FoundFile& file : files) {
    candidates.push_back(std::make_unique<Library>(loader, file, device, fixups_path));
  }
  return candidates;
}

}  // namespace

extern const Provider kProvider = {
    kName,
    ROCD_DEVICE_ROCM,
    kOperations,
    "Run `rocm-dispatch fetch aotriton`, or name an install in AOTRITON_INSTALLED_PREFIX",
    discover,
    make_blank<Library>,
    /*variables=*/"AOTRITON_"};

}  // namespace rocd::impl::aotriton
