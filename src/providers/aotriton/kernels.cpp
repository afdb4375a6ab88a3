#include "providers/aotriton/kernels.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "providers/aotriton/entry_points.hpp"
#include "providers/aotriton/fixup_kernels.hpp"

namespace rocd::impl::aotriton {
namespace {

/// Before 0.14 AOTriton fills its per-device caches without a lock, and every context shares them.
/// So a call that may be the first of its kind runs alone.
std::shared_mutex first_use;

/// Everything by which AOTriton picks a kernel image, which it then loads on first use.
struct Variant {
  Variant(const AttentionCall& call, std::string_view processor)
      : type(call.type),
        dim(call.args.dim),
        dim_v(call.args.dim_v),
        query_bin(std::bit_ceil<uint64_t>(call.args.seq_q)),
        key_bin(std::bit_ceil<uint64_t>(call.args.seq_k)),
        backward(call.backward),
        drops(call.drops()),
        packed(call.packed() && call.needs_backward()),
        masked(call.mask.kind != Mask::kNone),
        biased(call.biased()),
        triton_only(needs_triton_backend(call, processor)) {
    if (triton_only) return;
    top_left = call.mask.kind == Mask::kTopLeft;
    square = call.mask.square;
    grouped = call.grouped();
  }

  auto operator<=>(const Variant&) const = default;

  rocd_type type;
  int64_t dim, dim_v;
  uint64_t query_bin, key_bin;
  bool backward, drops, packed, masked, biased, triton_only;
  /// These decide whether it can take an assembly kernel.
  bool top_left = false, square = false, grouped = false;
};

Problem backward_of(Problem problem) {
  problem.op = ROCD_OP_ATTENTION_BACKWARD;
  return problem;
}

/// Zeroed device memory. Freeing it waits for the device.
auto zeroed_memory(const Hip& hip, uint64_t bytes, void* stream) {
  void* data = nullptr;
  hip.check(hip.hipMalloc(&data, bytes), "allocate memory to prepare AOTriton");
  std::unique_ptr<void, HipError (*)(void*)> memory(data, hip.hipFree);
  hip.check(hip.hipMemsetAsync(data, 0, bytes, stream), "zero memory to prepare AOTriton");
  return memory;
}

struct Status {
  HipError code;
  const char* meaning;
};

constexpr Status kStatuses[] = {
    {6, "it has no kernel for this combination of features"},
    {abi::kWrongLayout, "it does not accept this layout of its parameters"},
    {209, "it was not built for this GPU"},
    {302, "it selected no kernel"},
    {400, "the kernel's image is missing"},
    {801, "it was built without this type or head size"},
};

std::string describe_status(const Hip& hip, HipError code) {
  const auto* known = std::ranges::find(kStatuses, code, &Status::code);
  return text("{} ({})", known == std::end(kStatuses) ? hip.hipGetErrorName(code) : known->meaning,
              code);
}

class LoadedKernels final : public Kernels {
 public:
  LoadedKernels(const Hip& hip, void* library, Install install, std::string processor,
                const std::optional<std::string>& fixups_path)
      : hip_(hip),
        install_(std::move(install)),
        processor_(std::move(processor)),
        entry_points_(library, install_) {
    const std::unique_lock alone(first_use);
    enter("no_kernels_for_arch", [&] { return entry_points_.check_gpu(); });
    if (fixups_path) fixups_.emplace(hip, *fixups_path);
  }

  uint64_t workspace_bytes(const Problem& given, const Launch&) override {
    const StagedMask mask(given, nullptr);
    return mask.bytes + call_of(mask.problem).buffers_in(nullptr).bytes;
  }

  void prepare(const Problem& given, const Launch& launch) override {
    const Problem problem = StagedMask(given, nullptr).problem;
    if (call_of(problem).needs_backward()) load(backward_of(problem), launch);
    load(problem, launch);
  }

  void launch(const Problem& given, const Launch& launch) override {
    const StagedMask mask(given, launch.workspace);
    const Problem& problem = mask.problem;
    const AttentionCall call = call_of(problem);
    const Variant variant(call, processor_);
    const auto work = [&] {
      if (mask.bytes > 0) fixups_->stage(mask, launch.stream);
      try {
        run(call, variant.triton_only, static_cast<char*>(launch.workspace) + mask.bytes,
            launch.stream);
      } catch (const Declined& declined) {
        // Forward is one kernel, launched last. Backward may have written dk and dv.
        if (!call.backward) throw;
        throw Error(ROCD_LAUNCH_FAILED, declined.reason().message);
      }
    };
    if (const std::shared_lock shared(first_use); warm_.contains(variant)) return work();
    // A missing image must come to light while another provider can still take over.
    if (call.needs_backward()) load(backward_of(problem), launch);
    warm_up(variant, launch, work);
  }

 private:
  [[nodiscard]] AttentionCall call_of(const Problem& problem) const {
    return {problem, *install_.release};
  }

  void load(const Problem& problem, const Launch& launch) {
    const Variant variant(call_of(problem), processor_);
    if (const std::shared_lock shared(first_use); warm_.contains(variant)) return;
    warm_up(variant, launch, [&] { rehearse(problem, variant.triton_only, launch.stream); });
  }

  template <class Work>
  void warm_up(const Variant& variant, const Launch& launch, const Work& work) {
    if ((launch.flags & ROCD_LAUNCH_CAPTURING) != 0) {
      fail(ROCD_NOT_PREPARED,
           "the stream is capturing, and AOTriton has yet to load its kernel for {} queries and "
           "{} keys at most; call rocd_prepare before the capture",
           variant.query_bin, variant.key_bin);
    }
    // Allocated first: running out of memory must leave the outputs untouched.
    std::set<Variant> newly_warm{variant};
    const std::unique_lock alone(first_use);
    const RelaxedCapture relaxed(&hip_);
    work();
    warm_.merge(newly_warm);
  }

  /// Calls into AOTriton, and turns its status or exception into Declined with this code.
  template <class Function>
  void enter(const char* code, const Function& function) const {
    const HipError hosts_error = hip_.hipPeekAtLastError();
    std::string failure;
    try {
      const HipError status = function();
      if (status == hip::kSuccess) return;
      failure = describe_status(hip_, status);
    } catch (const std::exception& error) {
      failure = text("it threw: {}", printable(error.what()));
    }
    if (hip_.hipPeekAtLastError() != hosts_error) hip_.hipGetLastError();
    const std::string version = install_.version.str();
    throw Declined({code, text("AOTriton {} failed on {}: {}", version, processor_, failure),
                    text("Install a complete AOTriton {} for {}", version, processor_)});
  }

  void run(const AttentionCall& call, bool triton_only, void* workspace, void* stream) const {
    const Buffers buffers = call.buffers_in(workspace);
    if (buffers.counter) {
      // Workgroups draw their tiles from it, and skip as many as it starts with.
      hip_.check(hip_.hipMemsetAsync(buffers.counter, 0, sizeof(int32_t), stream),
                 "zero AOTriton's counter");
    }
    const bool needs_fixups = call.needs_fixups();
    if (needs_fixups) fixups_->before(call, buffers, stream);
    enter("vendor_error", [&] {
      return call.backward ? entry_points_.backward(call, buffers, stream)
                           : entry_points_.forward(call, buffers, triton_only, stream);
    });
    try {
      if (needs_fixups) fixups_->after(call, buffers, stream);
    } catch (const Error& error) {
      throw Error(ROCD_LAUNCH_FAILED, error.what());
    }
  }

  /// Only a launch makes AOTriton load a kernel, so this runs one sequence and one KV head of
  /// zeros.
  void rehearse(Problem problem, bool triton_only, void* stream) const {
    const Mask mask = call_of(problem).mask;
    rocd_attention_problem& args = problem.as.attention;
    args.batch = 1;
    args.heads_q = args.heads_q == args.heads_k ? 1 : 2;
    args.heads_k = 1;
    args.rows_q = args.seq_q;
    args.rows_k = args.seq_k;
    args.lse = {};
    args.dropout_device_offset = nullptr;

    const auto row = static_cast<int64_t>(std::bit_ceil<uint64_t>(args.dim + args.dim_v));
    const int64_t head = std::max(args.seq_q, args.seq_k) * row;
    const auto zeros = zeroed_memory(hip_, head * type_bytes(problem.type), stream);
    const auto results =
        zeroed_memory(hip_, args.heads_q * head * type_bytes(problem.type), stream);
    args.q = args.k = args.v = {zeros.get(), {0, 0, row, 1}};
    args.out = {results.get(), {0, head, row, 1}};
    if (problem.op == ROCD_OP_ATTENTION_BACKWARD) {
      args.dq = args.dk = args.dv = args.out;
      args.out = args.dout = args.q;
      args.lse = {zeros.get(), {0, args.seq_q, 1}};
    }
    if (args.bias.data) args.bias = {zeros.get(), {0, 0, 0, 1}};
    if (args.cu_seqlens_q.data) args.cu_seqlens_q = args.cu_seqlens_k = {zeros.get(), 1};

    AttentionCall call = call_of(problem);
    call.mask = mask;
    const auto workspace =
        zeroed_memory(hip_, std::max<uint64_t>(call.buffers_in(nullptr).bytes, 1), stream);
    run(call, triton_only, workspace.get(), stream);
    hip_.check(hip_.hipStreamSynchronize(stream), "prepare AOTriton");
  }

  const Hip& hip_;
  Install install_;
  std::string processor_;
  EntryPoints entry_points_;
  std::optional<FixupKernels> fixups_;  ///< Without them, no call that needs them is accepted.
  std::set<Variant> warm_;              ///< Guarded by first_use.
};

}  // namespace

std::unique_ptr<Kernels> make_kernels(const Hip& hip, void* library, const Install& install,
                                      const std::string& processor,
                                      const std::optional<std::string>& fixups_path) {
  return std::make_unique<LoadedKernels>(hip, library, install, processor, fixups_path);
}

}  // namespace rocd::impl::aotriton
