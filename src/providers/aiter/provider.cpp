// AITER's assembly attention.
#include "providers/provider.hpp"

#include <bitset>

#include "common/arithmetic.hpp"
#include "ops/attention/known_answers.hpp"
#include "providers/aiter/call.hpp"
#include "providers/aiter/images.hpp"
#include "providers/aiter/kernels.hpp"
#include "providers/aiter/known_files.hpp"
#include "providers/attention_common/fixup_module.hpp"

namespace rocd::impl::aiter {
namespace {

constexpr const char* kName = "aiter";
constexpr uint32_t kOperations =
    ROCD_BIT(ROCD_OP_ATTENTION_FORWARD) | ROCD_BIT(ROCD_OP_ATTENTION_BACKWARD);

/// It never splits a sum, so other kernels win unless most compute units get a mostly full tile.
bool fills(const AttentionCall& call, int compute_units) {
  const rocd_attention_problem& args = call.args;
  if (args.batch == 0) return false;
  const int64_t sequences_in_rows = call.kernel.packed ? args.batch : 1;
  const int64_t queries = ceil_div(args.rows_q, sequences_in_rows);
  const int64_t rows = call.kernel.backward ? ceil_div(args.rows_k, sequences_in_rows) : queries;
  constexpr int64_t kQueriesPerStep = 16;
  if (queries <= kQueriesPerStep || 2 * rows <= call.kernel.tile(call.chip)) return false;
  const double workgroups = static_cast<double>(call.workgroups(rows)) *
                            static_cast<double>(args.batch) * static_cast<double>(args.heads_q);
  return workgroups >= 0.75 * compute_units;
}

known::AttentionShape shape_for(const Kernel& kernel) {
  known::AttentionShape shape = {
      .sequences = {{11, 19}}, .heads_k = 1, .dim = kernel.dim, .dim_v = kernel.dim_v, .lse = true};
  if (kernel.packed) shape.sequences.push_back({7, 9});
  if (kernel.mask == Mask::kTopLeft) shape.causal = ROCD_CAUSAL_TOP_LEFT;
  if (kernel.mask == Mask::kBottomRight) shape.causal = ROCD_CAUSAL_BOTTOM_RIGHT;
  return shape;
}

class Folder final : public Candidate {
 public:
  explicit Folder(const Device& device)
      : processor_(device.gpu->target.processor),
        chip_(chip_of(*device.gpu).value_or(Chip::kMi300)),
        compute_units_(device.gpu->compute_units) {}

  Folder(const FoundFile& found, const Device& device, std::optional<std::string> fixups_path)
      : Folder(device) {
    adopt_file(*this, kName, found);
    types = ROCD_BIT(ROCD_TYPE_F16) | ROCD_BIT(ROCD_TYPE_BF16);
    features = ROCD_FEATURE_DETERMINISTIC | ROCD_FEATURE_MASK | ROCD_FEATURE_PACKED;
    fixups_path_ = std::move(fixups_path);

    Images images = read_images(file.path, processor_, chip_);
    code_ = std::move(images.code);
    for (std::size_t i = 0; i < code_.size(); ++i) {
      usable_[i] = !code_[i].empty();
      if (usable_[i]) operations |= ROCD_BIT(kKernels[i].op());
    }
    if (usable_.none()) operations = kOperations;  // Or its rejection would not be told.
    companions = std::move(images.sources);
    report(images);
    if (fixups_path_) {
      companions.push_back(*fixups_path_);
    } else if (!rejection) {
      rejection = {"no_fixup_kernel",
                   text("it needs the fix-up kernels, and {} is not installed",
                        fixups_name(kName, processor_)),
                   text("Build rocm_dispatch with {} in ROCM_DISPATCH_GPU_TARGETS", processor_)};
    }
  }

  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    const AttentionCall call(problem, chip_);
    const std::optional<std::size_t> kernel = call.find_kernel(why);
    if (!kernel) return false;
    if (call.kernel.backward && (problem.features & ROCD_FEATURE_DETERMINISTIC) != 0) {
      return why.decline("feature",
                         "the call is deterministic, and its backward sums dq with atomics");
    }
    if (usable_[*kernel] || !why.asked()) return usable_[*kernel];
    why.decline("no_kernels_for_arch", "it has no usable {}", call.kernel.path(chip_));
    return why.fix("Install AITER {}", kNewestRelease);
  }

  /// One for each file.
  [[nodiscard]] std::vector<KnownCall> known_calls(rocd_op op, rocd_type type) const override {
    std::vector<KnownCall> calls;
    for (std::size_t i = 0; i < kKernels.size(); ++i) {
      const Kernel& kernel = kKernels[i];
      if (usable_[i] && kernel.op() == op && kernel.type == type) {
        calls.push_back(known::attention_of_shape(op, type, shape_for(kernel)));
      }
    }
    return calls;
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    return make_kernels(loader.hip(), chip_, code_, fixups_path_.value());
  }

  [[nodiscard]] Rank rank(const Problem& problem) const override {
    if (fills(AttentionCall(problem, chip_), compute_units_)) {
      return {ROCD_RANK_VENDOR + 10, "its kernels are AMD's hand-written assembly"};
    }
    return {ROCD_RANK_BUILTIN - 2, "this call does not fill the GPU with its large tiles",
            /*is_lowered=*/true};
  }

  [[nodiscard]] bool ranks_by_shape(rocd_op) const override { return true; }

  [[nodiscard]] int64_t saved_state() const override {
    return static_cast<int64_t>(usable_.to_ullong());
  }

  void restore(int64_t saved_state) override { usable_ = static_cast<uint64_t>(saved_state); }

 private:
  void report(const Images& images) {
    // One for each cause: AOTriton's copy has a dozen files of an older release.
    for (const Reason& fault : images.faults) {
      if (std::ranges::count(notes, fault.code, &Reason::code) > 0) continue;
      const auto others = std::ranges::count(images.faults, fault.code, &Reason::code) - 1;
      notes.push_back(fault);
      if (others > 0) notes.back().message += text("; likewise {} more", others);
    }
    if (usable_.none() && notes.empty()) {
      rejection = {"no_kernels_for_arch", "it has none of the attention kernels that are used",
                   text("Install AITER {}", kNewestRelease)};
    } else if (usable_.none()) {
      rejection = notes.front();
      notes.erase(notes.begin());
    } else if (images.vouching_list) {
      unproven = true;
      notes.push_back({"unknown_release",
                       text("only {} vouches for some of its files, so it must first pass a "
                            "known-answer test",
                            *images.vouching_list),
                       {}});
    }
  }

  std::string processor_;
  Chip chip_;
  int compute_units_;
  ByKernel<std::string> code_;
  std::bitset<kKernels.size()> usable_;
  std::optional<std::string> fixups_path_;
};

Candidates discover(Loader& loader, const Device& device) {
  if (!chip_of(*device.gpu)) return {};
  const std::string& processor = device.gpu->target.processor;
  const std::vector<FoundFile> folders = find_folders(loader, processor);
  if (folders.empty()) return {};

  const auto fixups_path = find_fixups(loader, fixups_name(kName, processor), kFixupNames[0]);
  Candidates candidates;
  for (const FoundFile& folder : folders) {
    candidates.push_back(std::make_unique<Folder>(folder, device, fixups_path));
  }
  return candidates;
}

}  // namespace

extern const Provider kProvider = {
    kName,
    ROCD_DEVICE_ROCM,
    kOperations,
    "On gfx942 and gfx950, run `rocm-dispatch fetch aotriton`, whose images include it, or name "
    "AITER's hsa folder in AITER_ASM_DIR. It has no kernels for other GPUs",
    discover,
    make_blank<Folder>};

}  // namespace rocd::impl::aiter
