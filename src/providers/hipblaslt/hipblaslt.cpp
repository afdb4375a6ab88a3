#include <map>
#include <memory>

#include "providers/blas_common/gpu_gemm.hpp"
#include "providers/blas_common/handles.hpp"
#include "providers/blas_common/hazards.hpp"
#include "providers/blas_common/tensile_data.hpp"
#include "providers/hip_guards.hpp"
#include "providers/hipblaslt/api.hpp"
#include "providers/vendor_file.hpp"

namespace rocd::impl::hipblaslt {
namespace {

constexpr int kNewestKnownSoname = 1;
constexpr int kOldestHipMajor = 6;
constexpr uint64_t kWorkspaceLimit = uint64_t{32} << 20;
constexpr std::size_t kMaxPlans = 1024;

static_assert(kTypeCount == 4, "a new type needs its code here before the provider lists it");
int32_t type_code(rocd_type type) {
  return type == ROCD_TYPE_F32 ? kF32 : type == ROCD_TYPE_F16 ? kF16 : kBf16;
}

using Object = std::unique_ptr<void, Api::Destroy*>;

/// The descriptors and the chosen kernel for one shape.
struct Plan {
  Object descriptor, a, b, c, out;
  /// Only the first is asked for; the rest is room, should a release's struct be larger.
  HeuristicResult results[4] = {};
};

class Handle final : public blas::StreamHandle {
 public:
  Handle(const Hip& hip, const Api& api, const blas::HandleMaker& maker, void* stream)
      : hip_(hip), api_(api), stream_(stream), handle_(maker.make(hip), api.hipblasLtDestroy) {}

  uint64_t workspace_bytes(const blas::Gemm& gemm) override {
    return plan_for(gemm).results[0].workspace_bytes;
  }

  void run(const blas::GemmCall& call) override {
    const blas::Gemm& g = call.gemm;
    const Plan& plan = plan_for(g);
    if (g.bias != nullptr) {
      set(api_.hipblasLtMatmulDescSetAttribute, plan.descriptor, kDescriptorBias, g.bias);
    }
    const auto alpha = static_cast<float>(g.alpha);
    const auto beta = static_cast<float>(g.beta);
    const int status = api_.hipblasLtMatmul(
        handle_.get(), plan.descriptor.get(), &alpha, g.a.data, plan.a.get(), g.b.data,
        plan.b.get(), &beta, g.c.data, plan.c.get(), g.out.data, plan.out.get(),
        plan.results[0].algorithm, call.workspace, plan.results[0].workspace_bytes, stream_);
    // Looking for a kernel in each module in turn leaves errors behind that are not the host's.
    hip_.hipGetLastError();
    if (status != 0) fail(ROCD_LAUNCH_FAILED, "hipblasLtMatmul returned status {}", status);
  }

 private:
  void require(int status, const char* what) const { require_success(hip_, status, what); }

  template <class Create, class... Args>
  Object create(const char* what, Api::Destroy* destroy, Create* function, Args... args) const {
    void* object = nullptr;
    require(function(&object, args...), what);
    return {object, destroy};
  }

  template <class Value>
  void set(Api::SetAttribute* function, const Object& object, int attribute, Value value) const {
    require(function(object.get(), attribute, &value, sizeof value),
            "setting a hipBLASLt attribute");
  }

  [[nodiscard]] Object layout(const blas::Gemm& gemm, const blas::Matrix& matrix,
                              rocd_type type) const {
    Object object = create("hipblasLtMatrixLayoutCreate", api_.hipblasLtMatrixLayoutDestroy,
                           api_.hipblasLtMatrixLayoutCreate, type_code(type), matrix.rows,
                           matrix.columns, matrix.ld);
    if (gemm.batch > 1) {
      auto* setter = api_.hipblasLtMatrixLayoutSetAttribute;
      set(setter, object, kLayoutBatchCount, static_cast<int32_t>(gemm.batch));
      set(setter, object, kLayoutBatchStride, matrix.batch_stride);
    }
    return object;
  }

  [[nodiscard]] Plan make_plan(const blas::Gemm& gemm) const {
    Plan plan{create("hipblasLtMatmulDescCreate", api_.hipblasLtMatmulDescDestroy,
                     api_.hipblasLtMatmulDescCreate, kComputeF32, kF32),
              layout(gemm, gemm.a, gemm.type), layout(gemm, gemm.b, gemm.type),
              layout(gemm, gemm.c, gemm.result_type), layout(gemm, gemm.out, gemm.result_type)};
    auto* setter = api_.hipblasLtMatmulDescSetAttribute;
    set(setter, plan.descriptor, kDescriptorTransposeA, int32_t{gemm.a.transpose});
    set(setter, plan.descriptor, kDescriptorTransposeB, int32_t{gemm.b.transpose});
    if (gemm.bias != nullptr) {
      set(setter, plan.descriptor, kDescriptorEpilogue, kEpilogueBias);
      set(setter, plan.descriptor, kDescriptorBiasType, type_code(gemm.result_type));
      set(setter, plan.descriptor, kDescriptorBias, gemm.bias);
    }
    const Object preference =
        create("hipblasLtMatmulPreferenceCreate", api_.hipblasLtMatmulPreferenceDestroy,
               api_.hipblasLtMatmulPreferenceCreate);
    set(api_.hipblasLtMatmulPreferenceSetAttribute, preference, kPreferenceWorkspace,
        kWorkspaceLimit);

    int found = 0;
    require(api_.hipblasLtMatmulAlgoGetHeuristic(handle_.get(), plan.descriptor.get(), plan.a.get(),
                                                 plan.b.get(), plan.c.get(), plan.out.get(),
                                                 preference.get(), 1, plan.results, &found),
            "hipblasLtMatmulAlgoGetHeuristic");
    hip_.hipGetLastError();
    if (found == 0) {
      throw Declined({"no_algorithm",
                      text("hipBLASLt has no {} kernel for column-major {} x {} x {}",
                           type_name(gemm.type), gemm.m, gemm.n, gemm.k),
                      {}});
    }
    return plan;
  }

  const Plan& plan_for(const blas::Gemm& gemm) {
    const blas::Shape shape = blas::shape_of(gemm);
    if (const auto known = plans_.find(shape); known != plans_.end()) return known->second;
    // Planning a shape for the second time loads nothing, so it is safe during capture.
    if (plans_.size() == kMaxPlans) plans_.clear();
    return plans_.emplace(shape, make_plan(gemm)).first->second;
  }

  const Hip& hip_;
  Api api_;
  void* stream_;
  Object handle_;
  std::map<blas::Shape, Plan> plans_;
};

/// ROCm 5's hipBLASLt has the same SONAME and symbols as ROCm 6's, with other enums and structs.
std::optional<Reason> too_old(const Version& hip) {
  if (hip.major >= kOldestHipMajor) return std::nullopt;
  return Reason{"unsupported_version",
                text("it goes with HIP {}, and hipBLASLt's interface settled in HIP {}", hip.major,
                     kOldestHipMajor),
                "Install ROCm 6 or later"};
}

class HipblasltCandidate final : public blas::GemmCandidate {
 public:
  HipblasltCandidate()
      : GemmCandidate({"hipBLASLt", blas::Addends::kMatrixOrBias, blas::Workspace::kFromCaller}) {}

  void judge_release(const HipChoice& hip, const Gpu& gpu) {
    const blas::Releases releases = blas::releases_of_hipblaslt(file, hip);
    version = releases.version;
    hazards = blas::hipblaslt_hazards(releases, gpu);
    is_untuned_ =
        gpu.target.processor.starts_with("gfx11") && releases.bound <= kFirstTunedForRdna3;
  }

  [[nodiscard]] std::unique_ptr<Kernels> load(Loader& loader) const override {
    const Hip& hip = loader.hip();
    if (auto reason = too_old(hip.version())) throw Declined(*reason);
    void* library = loader.load(file);
    Api api{};
    ROCD_BIND(library, api, hipblasLtCreate);
    ROCD_BIND(library, api, hipblasLtDestroy);
    ROCD_BIND(library, api, hipblasLtMatrixLayoutCreate);
    ROCD_BIND(library, api, hipblasLtMatrixLayoutDestroy);
    ROCD_BIND(library, api, hipblasLtMatrixLayoutSetAttribute);
    ROCD_BIND(library, api, hipblasLtMatmulDescCreate);
    ROCD_BIND(library, api, hipblasLtMatmulDescDestroy);
    ROCD_BIND(library, api, hipblasLtMatmulDescSetAttribute);
    ROCD_BIND(library, api, hipblasLtMatmulPreferenceCreate);
    ROCD_BIND(library, api, hipblasLtMatmulPreferenceDestroy);
    ROCD_BIND(library, api, hipblasLtMatmulPreferenceSetAttribute);
    ROCD_BIND(library, api, hipblasLtMatmulAlgoGetHeuristic);
    ROCD_BIND(library, api, hipblasLtMatmul);
    const blas::HandleMaker maker{library, api.hipblasLtCreate, "hipblasLtCreate",
                                  blas::kHipblasltHandleBytes};
    return make_kernels(hip, [&hip, api, maker](const Launch& launch) {
      return std::make_unique<Handle>(hip, api, maker, launch.stream);
    });
  }

  [[nodiscard]] Rank rank(const Problem& problem) const override {
    constexpr Rank kUntunedRank{ROCD_RANK_VENDOR - 1,
                                "hipBLASLt was tuned for RDNA 3 only in ROCm 7.12",
                                /*is_lowered=*/true};
    constexpr Rank kUsualRank{ROCD_RANK_VENDOR + 10,
                              "it has AMD's newest kernels for 16-bit products"};
    return blas::rank_of_product(problem, is_untuned_ ? kUntunedRank : kUsualRank);
  }

  [[nodiscard]] int64_t saved_state() const override {
    return is_judged_by_release_ ? hazards | kJudgedByRelease | (is_untuned_ ? kUntuned : 0) : 0;
  }

  void restore(int64_t saved_state) override {
    hazards = saved_state & ~(kJudgedByRelease | kUntuned);
    is_untuned_ = (saved_state & kUntuned) != 0;
    is_judged_by_release_ = (saved_state & kJudgedByRelease) != 0;
    if (is_judged_by_release_) return;
    // A snapshot of release 1.0, which went by the version alone.
    if (version < Version{1, 1}) hazards |= blas::kMixesUpStrides;
    if (version < Version{1, 6}) hazards |= blas::kMiscountsLongDimensions;
  }

 private:
  static constexpr Version kFirstTunedForRdna3{7, 12};
  // Bits of the saved_state, above those of the hazards.
  static constexpr int64_t kJudgedByRelease = int64_t{1} << 32, kUntuned = int64_t{1} << 33;

  bool is_judged_by_release_ = true;
  bool is_untuned_ = false;
};

Candidates discover(Loader& loader, const Device& device) {
  return blas::gemm_candidates<HipblasltCandidate>(
      loader, *device.gpu, "hipblaslt", library_named("libhipblaslt", "hipblasLtMatmul"),
      [&](HipblasltCandidate& candidate) {
        const HipChoice hip = loader.choose_hip();
        candidate.judge_release(hip, *device.gpu);
        candidate.unproven = candidate.version.major > kNewestKnownSoname;
        candidate.types = ROCD_BIT(ROCD_TYPE_F16) | ROCD_BIT(ROCD_TYPE_BF16);
        candidate.operations = blas::kProducts;
        // Its heuristic cannot be told to avoid atomics, so it is not deterministic.
        candidate.features = ROCD_FEATURE_F32_RESULT | blas::kDequantizedFeatures;
        require_exports(candidate,
                        {"hipblasLtCreate", "hipblasLtMatmulAlgoGetHeuristic", "hipblasLtMatmul"});
        check_loadable(candidate, loader);
        if (candidate.rejection) return;
        if (hip.version) candidate.rejection = too_old(*hip.version);
        blas::check_hipblaslt_kernels(candidate, *device.gpu);
      });
}

}  // namespace

extern const Provider kProvider{
    "hipblaslt",
    ROCD_DEVICE_ROCM,
    blas::kProducts,
    "Install the hipblaslt package of ROCm 6 or later; PyTorch's ROCm wheels include it",
    discover,
    make_blank<HipblasltCandidate>,
    /*variables=*/"HIPBLASLT_"};

}  // namespace rocd::impl::hipblaslt
