// Shared objects that use provider.h: the built-in CPU kernels and third-party plug-ins.
#include <algorithm>
#include <atomic>
#include <filesystem>

#include "loader/files.hpp"
#include "loader/own_location.hpp"
#include "ops/sized_struct.hpp"
#include "providers/provider.hpp"
#include "support/hash.hpp"

namespace rocd::impl::plugin {
namespace {

constexpr const char* kSymbol = "rocd_provider_v1";
constexpr std::string_view kPrefix = "librocm_dispatch_";
constexpr std::string_view kBuiltinCpu = "builtin-cpu";

Reason to_reason(const rocd_reason& given) {
  Reason reason{field_text(given.code), field_text(given.message), field_text(given.fix)};
  if (reason.code.empty()) reason.code = "declined";
  if (reason.message.empty()) reason.message = "the plug-in gave no reason";
  return reason;
}

/// A plug-in need not fill in the reason, and clearing all of it would cost every call.
struct EmptyReason : rocd_reason {
  EmptyReason() { code[0] = message[0] = fix[0] = '\0'; }
};

/// Another installation's kernels are a plug-in like any other.
bool is_shipped_with_us(const FoundFile& file) {
  return std::ranges::any_of(own_kernel_folders(), [&](const std::string& folder) {
    return same_file(parent_of(file.path), folder);
  });
}

class PluginKernels final : public Kernels {
 public:
  PluginKernels(const rocd_provider& table, const std::string& arch) : table_(table), arch_(arch) {}

  uint64_t workspace_bytes(const Problem& problem, const Launch& launch) override {
    return table_.workspace_bytes != nullptr ? table_.workspace_bytes(&problem, &launch) : 0;
  }

  void prepare(const Problem& problem, const Launch& launch) override {
    if (table_.prepare != nullptr) call(table_.prepare, problem, launch);
  }

  void launch(const Problem& problem, const Launch& launch) override {
    call(table_.launch, problem, launch);
  }

  [[nodiscard]] std::string variant_name(const Problem& problem, int variant) const override {
    if (table_.variant_name == nullptr) return {};
    const char* name = table_.variant_name(&problem, arch_.c_str(), variant);
    return name != nullptr ? name : "";
  }

 private:
  [[gnu::always_inline]] void call(decltype(rocd_provider::launch) function, const Problem& problem,
                                   const Launch& launch) const {
    EmptyReason reason;
    const rocd_status status = function(&problem, &launch, &reason);
    if (status != ROCD_OK) raise(status, reason);
  }

  [[noreturn, gnu::cold, gnu::noinline]] void raise(rocd_status status,
                                                    const rocd_reason& reason) const {
    if (status == ROCD_UNSUPPORTED) throw Declined(to_reason(reason));
    const bool keeps_meaning = status == ROCD_OUT_OF_MEMORY || status == ROCD_NOT_PREPARED;
    fail(keeps_meaning ? status : ROCD_LAUNCH_FAILED, "{} failed with status {}: {}",
         field_text(table_.manifest.name), status, to_reason(reason).message);
  }

  const rocd_provider table_;
  const std::string& arch_;
};

class Plugin final : public Candidate {
 public:
  explicit Plugin(const Device& device) : device_(device) {}

  bool supports(const Problem& problem, Why why) const override {
    // Until it is loaded only its manifest can speak, and the dispatcher asks again afterwards.
    const Supports ask = supports_.load(std::memory_order_acquire);
    if (ask == nullptr) return true;
    if (!why.asked()) return ask(&problem, device_.arch.c_str(), nullptr) != 0;
    return supports_and_says_why(ask, problem, why);
  }

  std::unique_ptr<Kernels> load(Loader& loader) const override {
    const auto* exported =
        static_cast<const rocd_provider*>(require_symbol(loader.load(file), kSymbol));
    const auto table = own_version<rocd_provider>(exported, exported->struct_size);
    if (table.launch == nullptr) {
      throw Declined({"bad_manifest", text("{}.launch is NULL", kSymbol), {}});
    }
    supports_.store(table.supports, std::memory_order_release);
    return std::make_unique<PluginKernels>(table, device_.arch);
  }

  Rank rank(const Problem&) const override {
    return {rank_, "its manifest gives it a higher rank"};
  }
  int64_t saved_state() const override { return rank_; }
  void restore(int64_t saved_state) override { rank_ = static_cast<int>(saved_state); }

  /// False if the plug-in is for the other kind of device.
  bool read_manifest() {
    const std::string bytes = file.elf->exported_bytes(kSymbol).value_or("");
    const auto table = own_version<rocd_provider>(bytes.data(), bytes.size());
    rejection = manifest_fault(table, bytes.size());
    if (rejection) return true;

    const rocd_manifest& manifest = table.manifest;
    provider = field_text(manifest.name);
    version = Version::parse(field_text(manifest.version)).value_or(Version{});
    rank_ = manifest.rank;
    operations = manifest.operations;
    types = manifest.types;
    features = manifest.features;
    builtin = provider == kBuiltinCpu && is_shipped_with_us(file);
    if ((features & ROCD_FEATURE_DROPOUT) != 0) {
      dropout_mask_id = stable_hash(provider + " " + version.str());
    }
    if (manifest.device_type != device_.id.type) return false;

    std::vector<std::string> archs = split(lower_case(field_text(manifest.archs)), ' ');
    std::erase(archs, "");
    if (!archs.empty()) rejection = device_.gpu ? match_gpu(archs) : match_cpu(archs);
    return true;
  }

 private:
  using Supports = decltype(rocd_provider::supports);

  [[gnu::noinline]] bool supports_and_says_why(Supports ask, const Problem& problem,
                                               Why why) const {
    EmptyReason reason;
    return ask(&problem, device_.arch.c_str(), &reason) != 0 || why.decline(to_reason(reason));
  }

  std::optional<Reason> manifest_fault(const rocd_provider& table, std::size_t size_in_file) const {
    if (!file.elf->exports(kSymbol)) {
      return Reason{"missing_symbol", text("it does not export {}", kSymbol),
                    "Define it as provider.h shows"};
    }
    constexpr StructSizes kSizes = StructSizes::of<rocd_provider>();
    if (!kSizes.accepts(table.struct_size) || table.struct_size > size_in_file) {
      return Reason{"bad_manifest",
                    text("{}.struct_size is {} in the file, where it has {} bytes; it must be the "
                         "struct's size, at least {}",
                         kSymbol, table.struct_size, size_in_file, kSizes.first),
                    "Initialise the whole struct with constants"};
    }
    const std::string name = field_text(table.manifest.name);
    if (name.empty() || name[0] == '-' ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string::npos) {
      return Reason{"bad_manifest", text("its name is \"{}\"", name),
                    "Use lower-case letters, digits, '-' and '_'"};
    }
    const int32_t type = table.manifest.device_type;
    if (type != ROCD_DEVICE_CPU && type != ROCD_DEVICE_ROCM) {
      return Reason{"bad_manifest", text("its device_type is {}", type),
                    "Use ROCD_DEVICE_CPU or ROCD_DEVICE_ROCM"};
    }
    // A later release may put a restriction there, which this one would otherwise overlook.
    if (table.reserved != 0 || std::ranges::max(table.manifest.reserved) != 0) {
      return Reason{"bad_manifest", "it sets a field that this version of the library reserves",
                    "Leave `reserved` zero, or upgrade rocm_dispatch"};
    }
    return std::nullopt;
  }

  std::optional<Reason> match_gpu(const std::vector<std::string>& archs) const {
    GpuCode code;
    for (const std::string& arch : archs) {
      const std::optional<TargetId> target = TargetId::parse(arch);
      if (!target) return Reason{"bad_manifest", text("\"{}\" is not a target id", arch), {}};
      code.targets.push_back(*target);
    }
    return missing_gpu_code(code, *device_.gpu);
  }

  std::optional<Reason> match_cpu(const std::vector<std::string>& archs) {
    const std::vector<std::string>& levels = device_.cpu.levels;
    const auto best = std::ranges::find_first_of(levels, archs);
    preference = static_cast<int>(levels.end() - best);
    if (best != levels.end()) return std::nullopt;
    return Reason{"cpu_level", text("it needs {}; this CPU is {}", join(archs), device_.arch), {}};
  }

  const Device& device_;
  int rank_ = 0;
  mutable std::atomic<Supports> supports_ = nullptr;
};

bool has_plugin_name(std::string_view name) {
  return name.starts_with(kPrefix) && name.ends_with(".so");
}

/// What to call a file whose manifest cannot be read.
std::string name_from_path(const std::string& path) {
  const std::string stem = std::filesystem::path(path).stem().string();
  return stem.starts_with(kPrefix) ? stem.substr(kPrefix.size()) : stem;
}

Candidates discover(Loader& loader, const Device& device) {
  Candidates candidates;
  const auto has_manifest = [](const ElfFile& elf) { return elf.exports(kSymbol); };
  for (const FoundFile& file : loader.find({has_plugin_name, has_manifest})) {
    auto plugin = std::make_unique<Plugin>(device);
    if (adopt_file(*plugin, name_from_path(file.path).c_str(), file) && !plugin->read_manifest()) {
      continue;
    }
    check_loadable(*plugin, loader);
    candidates.push_back(std::move(plugin));
  }
  const auto is_builtin = [](const auto& candidate) { return candidate->provider == kBuiltinCpu; };
  if (!device.gpu && std::ranges::none_of(candidates, is_builtin)) {
    candidates.push_back(absent_candidate(
        kBuiltinCpu, "Keep the rocm_dispatch folder of kernels beside librocm_dispatch.so"));
  }
  return candidates;
}

}  // namespace

extern const Provider kProvider{.name = nullptr,
                                .device_type = 0,
                                .operations = ~0U,
                                .discover = discover,
                                .blank = make_blank<Plugin>};

}  // namespace rocd::impl::plugin
