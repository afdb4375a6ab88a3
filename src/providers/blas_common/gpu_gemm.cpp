#include "providers/blas_common/gpu_gemm.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "providers/blas_common/hazards.hpp"
#include "providers/hip_guards.hpp"

namespace rocd::impl::blas {
namespace {

/// Which of a vendor's kernels a call needs. Some have variants for special scalars.
using Variant = std::tuple<Shape, bool, bool, bool, bool, bool>;

Variant variant_of(const GemmCall& call) {
  const Gemm& gemm = call.gemm;
  return {shape_of(gemm), call.deterministic, gemm.alpha == 1,
          gemm.beta == 0, gemm.beta == 1,     gemm.copies_c};
}

/// Those run before. A host that never repeats a shape must not grow the record without end.
class WarmVariants {
 public:
  [[nodiscard]] bool contains(const Variant& variant) const {
    const std::scoped_lock lock(mutex_);
    return launched_.contains(variant) || prepared_.contains(variant) || older_.contains(variant);
  }

  /// The latest kLimit are always kept.
  void add_prepared(const Variant& variant) {
    const std::scoped_lock lock(mutex_);
    prepared_.insert(variant);
    if (prepared_.size() == kLimit) older_ = std::exchange(prepared_, {});
  }

  /// Allocates now what `add_launched` needs: running out of memory must leave the output
  /// untouched.
  [[nodiscard]] std::set<Variant> record_for(const Variant& variant) const {
    const std::scoped_lock lock(mutex_);
    if (launched_.size() >= kLimit || launched_.contains(variant)) return {};
    return {variant};
  }

  void add_launched(std::set<Variant>& record) {
    if (record.empty()) return;
    const std::scoped_lock lock(mutex_);
    launched_.merge(record);
  }

 private:
  static constexpr std::size_t kLimit = 4096;

  mutable std::mutex mutex_;
  std::set<Variant> launched_, prepared_, older_;
};

struct StreamState {
  std::unique_ptr<StreamHandle> handle;
  WarmVariants rehearsed;  ///< The handle has grown its own memory for these.
  bool captured = false;   ///< A graph may refer to the handle's device memory.
};

/// A vendor allocates and loads whenever it sees fit, so every call into one has a RelaxedCapture.
class GemmKernels final : public Kernels {
 public:
  GemmKernels(const Hip& hip, const GemmCandidate& candidate, OpenHandle open)
      : hip_(hip), candidate_(candidate), open_(std::move(open)) {}

  ~GemmKernels() override {
    const RelaxedCapture relaxed(&hip_);
    streams_.clear();
  }

  uint64_t workspace_bytes(const Problem& problem, const Launch& launch) override {
    if (candidate_.traits.workspace == Workspace::kInHandle) return 0;
    const GemmCall call = describe(problem, launch);
    decline_if_error_pending(hip_, candidate_.traits.name);
    const RelaxedCapture relaxed(&hip_);
    return enter(call, launch).handle->workspace_bytes(call.gemm);
  }

  void prepare(const Problem& problem, const Launch& launch) override {
    decline_if_error_pending(hip_, candidate_.traits.name);
    const RelaxedCapture relaxed(&hip_);
    warm_up(describe(problem, launch), launch);
    // A plan may have no pointers, and then cannot tell whether `c` will be `out`.
    const rocd_gemm_problem& p = problem.as.gemm;
    if (has_separate_c(p) && std::ranges::equal(p.c.stride, p.out.stride)) {
      Problem in_place = problem;
      in_place.as.gemm.c = p.out;
      if (candidate_.supports(in_place, {})) warm_up(describe(in_place, launch), launch);
    }
  }

  void launch(const Problem& problem, const Launch& launch) override {
    const GemmCall whole = describe(problem, launch);
    decline_if_error_pending(hip_, candidate_.traits.name);
    const RelaxedCapture relaxed(&hip_);
    StreamHandle& handle = *enter(whole, launch).handle;
    std::set<Variant> record = warm_.record_for(variant_of(whole));
    if (whole.gemm.copies_c) copy_c_to_out(hip_, copy_kernel_, problem, launch.stream);
    for (int64_t index = 0; index < whole.gemm.calls; ++index) {
      try {
        handle.run({whole.gemm.call(index), whole.deterministic, whole.workspace});
      } catch (const std::exception& error) {
        if (index == 0 && !whole.gemm.copies_c) throw;
        const auto* declined = dynamic_cast<const Declined*>(&error);
        if (index == 0 && declined != nullptr) throw DeclinedLate(declined->reason());
        fail(ROCD_LAUNCH_FAILED, "after {} of {} batches: {}", index, whole.gemm.calls,
             error.what());
      }
    }
    warm_.add_launched(record);
  }

  void forget_stream(void* stream) override {
    const RelaxedCapture relaxed(&hip_);
    const std::scoped_lock lock(mutex_);
    auto entry = streams_.lower_bound({stream, {}});
    while (entry != streams_.end() && entry->first.first == stream) {
      // The stream may live on, and be captured again with no further prepare.
      entry = entry->second.captured ? std::next(entry) : streams_.erase(entry);
    }
  }

 private:
  [[nodiscard]] GemmCall describe(const Problem& problem, const Launch& launch) const {
    return {candidate_.lower(problem).value(), (problem.features & ROCD_FEATURE_DETERMINISTIC) != 0,
            launch.workspace};
  }

  void warm_up(const GemmCall& call, const Launch& launch) {
    StreamState& state = enter(call, launch);
    if ((launch.flags & ROCD_LAUNCH_CAPTURING) != 0) return;
    const Variant variant = variant_of(call);
    const bool handle_grows = candidate_.traits.workspace == Workspace::kInHandle;
    if (!(handle_grows ? state.rehearsed : warm_).contains(variant)) {
      rehearse(call, *state.handle, launch.stream);
    }
    if (handle_grows) state.rehearsed.add_prepared(variant);
    warm_.add_prepared(variant);
  }

  /// No vendor loads a kernel on request, so this runs the product on memory of its own.
  void rehearse(GemmCall call, StreamHandle& handle, void* stream) const {
    Gemm& gemm = call.gemm;
    const auto bytes = [&](const Matrix& matrix, rocd_type type) {
      return static_cast<uint64_t>(matrix.span(gemm.batch) * type_bytes(type));
    };
    constexpr const char* kPurpose = "a trial product";
    const DeviceBuffer inputs(hip_,
                              std::max({bytes(gemm.a, gemm.type), bytes(gemm.b, gemm.type),
                                        bytes(gemm.c, gemm.result_type)}),
                              kPurpose);
    const DeviceBuffer output(hip_, bytes(gemm.out, gemm.result_type), kPurpose);
    const DeviceBuffer workspace(hip_, handle.workspace_bytes(gemm), kPurpose);
    gemm.a.data = gemm.b.data = inputs.data();
    gemm.out.data = output.data();
    gemm.c.data = gemm.separate_c ? inputs.data() : output.data();
    if (gemm.bias != nullptr) gemm.bias = inputs.data();
    gemm.calls = 1;
    call.workspace = workspace.data();
    handle.run(call);
    hip_.check(hip_.hipStreamSynchronize(stream), "waiting for a trial product");
  }

  StreamState& state_of(void* stream) {
    // This one handle names a different stream in each thread.
    const bool per_thread = reinterpret_cast<uintptr_t>(stream) == hip::kPerThreadStream;
    const std::scoped_lock lock(mutex_);
    return streams_[{stream, per_thread ? std::this_thread::get_id() : std::thread::id()}];
  }

  /// A capture may be on a stream that has seen no call, as PyTorch's are, so it can make a handle.
  StreamState& enter(const GemmCall& call, const Launch& launch) {
    const bool capturing = (launch.flags & ROCD_LAUNCH_CAPTURING) != 0;
    if (capturing && !warm_.contains(variant_of(call))) {
      fail(ROCD_NOT_PREPARED,
           "the stream is capturing, and {} has not yet run this shape on its GPU; call "
           "rocd_prepare before the capture",
           candidate_.traits.name);
    }
    if (call.gemm.copies_c && copy_kernel_ == nullptr && candidate_.copy_file) {
      copy_kernel_ = load_copy_kernel(hip_, *candidate_.copy_file);
    }
    StreamState& state = state_of(launch.stream);
    if (!state.handle) state.handle = open_(launch);
    state.captured |= capturing;
    return state;
  }

  const Hip& hip_;
  const GemmCandidate& candidate_;
  std::atomic<void*> copy_kernel_ = nullptr;
  OpenHandle open_;
  WarmVariants warm_;  ///< On any stream, so that the vendor has loaded their kernels.
  std::mutex mutex_;
  std::map<std::pair<void*, std::thread::id>, StreamState> streams_;
};

}  // namespace

bool GemmCandidate::supports(const Problem& problem, Why why) const {
  if (problem.op != ROCD_OP_GEMM) {
    return supports_dequantized(*this, problem, (hazards & kLacksCopyKernel) == 0, why);
  }
  const auto gemm = lower(problem, why);
  return gemm && is_safe(hazards, problem, *gemm, why);
}

std::unique_ptr<Kernels> GemmCandidate::make_kernels(const Hip& hip, OpenHandle open) const {
  return with_dequantizing(std::make_unique<GemmKernels>(hip, *this, std::move(open)), hip,
                           copy_file);
}

void GemmCandidate::adopt_copy_kernel(const std::optional<FoundFile>& found) {
  copy_file = found;
  if (found) {
    companions.push_back(found->path);
  } else {
    hazards |= kLacksCopyKernel;
  }
}

Shape shape_of(const Gemm& g) {
  return {g.type,
          g.result_type,
          g.m,
          g.n,
          g.k,
          g.batch,
          g.a.transpose,
          g.a.ld,
          g.a.batch_stride,
          g.b.transpose,
          g.b.ld,
          g.b.batch_stride,
          g.c.ld,
          g.c.batch_stride,
          g.out.ld,
          g.out.batch_stride,
          g.bias != nullptr ? 1 : 0};
}

}  // namespace rocd::impl::blas
