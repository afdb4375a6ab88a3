// The provider builtin-gpu: finds the code object of kernels/gpu that fits a device.
#include <string>
#include <string_view>
#include <vector>

#include "loader/files.hpp"
#include "platform/arch.hpp"
#include "providers/builtin_code.hpp"
#include "providers/builtin_gpu/kernels.hpp"
#include "support/hash.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

constexpr char kName[] = "builtin-gpu";

constexpr uint32_t kOperations = ROCD_BIT(kOpLimit) - ROCD_BIT(kOps[0]);

std::string how_to_build(const Gpu& gpu) {
  const Arch* arch = find_arch(gpu.target.processor);
  if (arch == nullptr || !arch->has_kernels) {
    return text("This release has no kernels for {}: use a later one, or vendor libraries",
                gpu.target.processor);
  }
  return text(
      "Build rocm_dispatch with clang and lld 22 or later installed, and with {} in "
      "ROCM_DISPATCH_GPU_TARGETS; keep its rocm_dispatch folder beside librocm_dispatch.so",
      gpu.target.processor);
}

class CodeObject final : public Candidate {
 public:
  explicit CodeObject(const Device& device) : device_(device) {
    provider = kName;
    builtin = true;
    version = kLibraryVersion;
    operations = kOperations;
    for (const gpu::EntryPoint& entry : gpu::kEntryPoints) {
      if (entry.type != gpu::kAnyType) types |= ROCD_BIT(entry.type);
    }
    features = kAllFeatures;
    dropout_mask_id = stable_hash("builtin-gpu, mask 1");
  }

  void inspect(const FoundFile& found) {
    if (!adopt_file(*this, kName, found)) return;
    rejection = missing_gpu_code(found.elf->gpu_code(), *device_.gpu);
    if (!rejection) rejection = read_interface();
  }

  [[nodiscard]] bool supports(const Problem& problem, Why why) const override {
    return within_limits(problem, why);
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    return load_kernels(loader, file, {target_, device_.gpu->compute_units}, table_);
  }

  [[nodiscard]] Rank rank(const Problem&) const override {
    return {ROCD_RANK_BUILTIN, "the built-in kernels have a higher rank"};
  }

  [[nodiscard]] std::span<const TestedKernel> tested_kernels() const override {
    return table_.all();
  }

  [[nodiscard]] std::vector<const TestedKernel*> kernels_for(
      const Problem& problem) const override {
    std::vector<const TestedKernel*> kernels;
    for (const gpu::EntryPoint* entry : order_kernels(problem, target_)) {
      kernels.push_back(&table_.find(entry, problem.type, /*merged=*/false));
    }
    return kernels;
  }

  /// The family. Snapshots store it, so it keeps that meaning.
  [[nodiscard]] int64_t saved_state() const override {
    return static_cast<int64_t>(target_.family);
  }

  void restore(int64_t saved_state) override {
    use_target({static_cast<gpu::Family>(saved_state), device_.gpu->wave_size == 32 ? 32 : 64});
  }

 private:
  void use_target(gpu::Target target) {
    target_ = target;
    table_ = KernelTable(target);
  }

  std::optional<Reason> read_interface() {
    const gpu::Interface interface = interface_of(*file.elf);
    if (is_current(interface)) {
      use_target(interface.target);
      return std::nullopt;
    }
    return Reason{"kernel_interface",
                  text("its kernels have {}; this library needs version {}",
                       interface.version == 0 ? "no interface version"
                                              : text("interface version {}", interface.version),
                       gpu::kInterfaceVersion),
                  how_to_build(*device_.gpu)};
  }

  const Device& device_;
  gpu::Target target_{};
  KernelTable table_;
};

/// A file that is named for another GPU, and is not found to fit this one, is no news to its user.
bool is_for_another_gpu(const CodeObject& candidate, const std::string& name, const Gpu& gpu) {
  return candidate.rejection && name.starts_with(kBuiltinCodePrefix) &&
         name.find(gpu.target.processor) == std::string::npos;
}

Candidates discover(Loader& loader, const Device& device) {
  const Gpu& gpu = *device.gpu;
  Candidates candidates;
  std::vector<std::string> others;
  for (const FoundFile& file : find_builtin_code(loader)) {
    auto candidate = std::make_unique<CodeObject>(device);
    candidate->inspect(file);
    const std::string name = file_name_of(file.path);
    if (is_for_another_gpu(*candidate, name, gpu)) {
      others.push_back(
          name.substr(kBuiltinCodePrefix.size(), name.rfind('.') - kBuiltinCodePrefix.size()));
    } else {
      candidates.push_back(std::move(candidate));
    }
  }
  if (candidates.empty()) {
    candidates.push_back(std::make_unique<CodeObject>(device));
    candidates.back()->rejection = Reason{
        "no_kernels_for_arch",
        text("no {}{}.hsaco was found; there are built-in kernels for {}", kBuiltinCodePrefix,
             gpu.target.processor, others.empty() ? "no GPU at all" : join(others)),
        how_to_build(gpu)};
  }
  return candidates;
}

}  // namespace

extern const Provider kProvider{.name = kName,
                                .device_type = ROCD_DEVICE_ROCM,
                                .operations = kOperations,
                                .how_to_get = "Build rocm_dispatch with clang and lld installed",
                                .discover = discover,
                                .blank = make_blank<CodeObject>};

}  // namespace rocd::impl::builtin_gpu
