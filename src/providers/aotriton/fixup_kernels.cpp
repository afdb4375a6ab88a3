#include "providers/aotriton/fixup_kernels.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <numbers>

#include "loader/files.hpp"
#include "providers/aotriton/fixups.hpp"
#include "providers/code_object.hpp"
#include "support/error.hpp"

namespace rocd::impl::aotriton {
namespace {

struct Module {
  std::string image;  ///< HIP may read it at any later time.
  void* select_rows = nullptr;
  void* finish_rows = nullptr;
};

void load(const Hip& hip, Module& module, const std::string& path) {
  const char* const names[] = {kSelectRowsName, kFinishRowsName};
  void* functions[std::size(names)] = {};
  load_code_object(hip, path, module.image, names, functions, "load the fix-up kernels",
                   "Reinstall rocm_dispatch");
  module.select_rows = functions[0];
  module.finish_rows = functions[1];
}

/// One for each file and device, kept for good: a captured graph may outlive its context.
const Module& module_for_current_device(const Hip& hip, const std::string& path) {
  static std::mutex mutex;
  static auto& modules = *new std::map<std::pair<std::string, int>, std::unique_ptr<Module>>;
  int device = 0;
  hip.check(hip.hipGetDevice(&device), "get the current device");
  const OpenFile file(path);
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Module>& kept = modules[{file.status().identity(), device}];
  if (!kept) {
    auto module = std::make_unique<Module>(Module{file.read(0, file.status().size)});
    load(hip, *module, path);
    kept = std::move(module);
  }
  return *kept;
}

template <class Args>
void launch(const Hip& hip, void* function, Args args, std::array<int64_t, 3> threads,
            void* stream) {
  std::size_t size = sizeof args;
  void* extra[] = {reinterpret_cast<void*>(hip::kLaunchBuffer), &args,
                   reinterpret_cast<void*>(hip::kLaunchBufferSize), &size,
                   reinterpret_cast<void*>(hip::kLaunchEnd)};
  const auto blocks = static_cast<unsigned>((threads[0] + kFixupThreads - 1) / kFixupThreads);
  hip.check(hip.hipModuleLaunchKernel(function, blocks, threads[1], threads[2], kFixupThreads, 1, 1,
                                      0, stream, nullptr, extra),
            "launch a fix-up kernel for AOTriton");
}

SelectRows packing_of(const Call& call, const Buffers& buffers) {
  if (!call.packed()) return {};
  const rocd_attention_problem& args = call.args;
  return {.cu_seqlens_q = static_cast<const int*>(args.cu_seqlens_q.data),
          .cu_seqlens_k = static_cast<const int*>(args.cu_seqlens_k.data),
          .stride_q = args.cu_seqlens_q.stride,
          .stride_k = args.cu_seqlens_k.stride,
          .bounds_q = buffers.bounds_q,
          .bounds_k = buffers.bounds_k,
          .starts_q = buffers.starts_q,
          .sequences = static_cast<int>(args.batch),
          .total_rows = static_cast<int>(args.rows_q),
          .window_left = static_cast<int>(call.mask.left),
          .bottom_right = call.mask.kind == Mask::kBottomRight};
}

StridedRows rows_of(const rocd_view& view) {
  return {view.data, {view.stride[0], view.stride[1], view.stride[2]}};
}

}  // namespace

FixupKernels::FixupKernels(const Hip& hip, const std::string& code_object_path) : hip_(hip) {
  const Module& module = module_for_current_device(hip, code_object_path);
  select_rows_ = module.select_rows;
  finish_rows_ = module.finish_rows;
}

void FixupKernels::select_rows(const Call& call, const Buffers& buffers, void* stream) const {
  launch(hip_, select_rows_, packing_of(call, buffers), {call.args.batch, 1, 1}, stream);
}

void FixupKernels::finish_rows(const Call& call, const Buffers& buffers, void* stream) const {
  const rocd_attention_problem& args = call.args;
  const FinishRows finish{
      .packing = packing_of(call, buffers),
      .raw_lse = buffers.lse,
      .lse = rows_of(args.lse),
      .out = rows_of(args.out),
      .q = rows_of(args.q),
      .k = rows_of(args.k),
      .v = rows_of(args.v),
      .bias = rows_of(args.bias),
      .type = call.type,
      .scale = args.scale,
      .to_natural_log = call.release.lse_base == LogBase::kTwo ? std::numbers::ln2_v<float> : 1,
      .lse_is_packed = call.packed() && call.release.packs_lse(),
      .heads = static_cast<int>(args.heads_q),
      .heads_per_kv_head = static_cast<int>(args.heads_q / args.heads_k),
      .seq_q = static_cast<int>(args.seq_q),
      .seq_k = static_cast<int>(args.seq_k),
      .dim = static_cast<int>(args.dim),
      .threads_per_row =
          call.may_leave_rows() ? static_cast<int>(args.dim_v / kColumnsPerThread) : 1};
  launch(hip_, finish_rows_, finish,
         {args.seq_q * finish.threads_per_row, args.heads_q, args.batch}, stream);
}

}  // namespace rocd::impl::aotriton
