#include "providers/aiter/kernels.hpp"

#include <algorithm>
#include <numbers>

#include "providers/aiter/abi.hpp"
#include "providers/aiter/call.hpp"
#include "providers/attention_common/fixup_module.hpp"
#include "providers/builtin_code.hpp"
#include "support/hash.hpp"

namespace rocd::impl::aiter {
namespace {

abi::Number number(int64_t value) { return {static_cast<uint32_t>(value)}; }

/// The sequences of one launch.
struct Part {
  int64_t first, count;
};

/// A tensor as one launch is told of it.
struct Operand {
  Operand(const rocd_view& view, Part part, int64_t element_bytes = 2)
      : data{static_cast<const char*>(view.data) + part.first * view.stride[0] * element_bytes},
        batch(number(part.count > 1 ? view.stride[0] * element_bytes : 0)),
        head(number(view.stride[1] * element_bytes)),
        row(number(view.stride[2] * element_bytes)) {}

  [[nodiscard]] abi::RowsFirst rows_first() const { return {row, head, batch}; }
  [[nodiscard]] abi::RowsLast rows_last() const { return {head, batch, row}; }

  abi::Pointer data;
  abi::Number batch, head, row;
};

/// How forward orders its workgroups, as AITER's own launcher chooses.
int64_t option_of(const AttentionCall& call) {
  if (call.kernel.is_heads_first(call.chip)) return 0;
  const bool is_irregular = call.args.heads_q % 8 != 0 || call.args.rows_q > 16384;
  return call.kernel.mask != Mask::kNone && is_irregular ? 3 : 5;
}

abi::ForwardArguments forward_arguments(const AttentionCall& call, const Buffers& buffers,
                                        Part part) {
  const rocd_attention_problem& args = call.args;
  const Operand q(args.q, part), k(args.k, part), v(args.v, part), out(args.out, part);
  const Operand lse(buffers.lse, part, sizeof(float));
  return {.out = out.data,
          .q = q.data,
          .k = k.data,
          .v = v.data,
          .lse = lse.data,
          .scale = {args.scale},
          .queries = number(args.rows_q),
          .q_row = q.row,
          .q_tile = number(q.row.value * call.kernel.tile(call.chip)),
          .q_head = q.head,
          .q_batch = q.batch,
          .group = number(args.heads_q / args.heads_k),
          .k_strides = k.rows_first(),
          .option = number(option_of(call)),
          .writes_lse = {1},
          .keys = number(call.keys),
          .dim = number(args.dim),
          .dim_v = number(args.dim_v),
          .heads = number(args.heads_q),
          .v_strides = v.rows_first(),
          .out_strides = out.rows_first(),
          .lengths_q = {args.cu_seqlens_q.data},
          .lengths_k = {args.cu_seqlens_k.data},
          .lse_head = number(args.rows_q * int64_t{sizeof(float)}),
          .starts_q = {args.cu_seqlens_q.data},
          .starts_k = {args.cu_seqlens_k.data}};
}

abi::BackwardArguments backward_arguments(const AttentionCall& call, const Buffers& buffers,
                                          Part part) {
  const rocd_attention_problem& args = call.args;
  const Operand q(args.q, part), k(args.k, part), v(args.v, part), dout(args.dout, part);
  const Operand dk(buffers.dk, part), dv(buffers.dv, part), lse(buffers.lse, part, sizeof(float));
  return {.dq = Operand(buffers.dq, part, sizeof(float)).data,
          .dk = dk.data,
          .dv = dv.data,
          .q = q.data,
          .k = k.data,
          .v = v.data,
          .dout = dout.data,
          .lse = lse.data,
          .delta = Operand(buffers.delta, part, sizeof(float)).data,
          .scale = {args.scale},
          .log2_e = {std::numbers::log2e_v<float>},
          .queries = number(args.rows_q),
          .k_tile = number(k.row.value * call.kernel.tile(call.chip)),
          .q_strides = q.rows_last(),
          .group = number(args.heads_q / args.heads_k),
          .k_strides = k.rows_last(),
          .dk_row = dk.row,
          .keys = number(call.keys),
          .dim = number(args.dim),
          .dim_v = number(args.dim_v),
          .heads = number(args.heads_q),
          .v_strides = v.rows_last(),
          .dout_strides = dout.rows_last(),
          .dk_head = dk.head,
          .dk_batch = dk.batch,
          .dv_strides = dv.rows_last(),
          .lse_head = lse.head,
          .lengths_q = {args.cu_seqlens_q.data},
          .lengths_k = {args.cu_seqlens_k.data},
          .starts_q = {args.cu_seqlens_q.data},
          .starts_k = {args.cu_seqlens_k.data},
          .longest_queries = number(args.seq_q)};
}

std::array<unsigned, 3> grid_of(const AttentionCall& call, Part part) {
  const Kernel& kernel = call.kernel;
  const auto heads = static_cast<unsigned>(call.args.heads_q);
  const auto sequences = static_cast<unsigned>(part.count);
  const auto tiles =
      static_cast<unsigned>(call.workgroups(kernel.backward ? call.args.seq_k : call.args.seq_q));
  if (kernel.packed && !kernel.backward) return {heads, sequences, tiles};
  if (kernel.is_heads_first(call.chip)) return {heads, tiles, sequences};
  return {tiles, heads, sequences};
}

/// resident_kernels keeps a pointer to it.
std::span<const char* const> symbol_of(std::size_t kernel, Chip chip) {
  struct Symbols {
    explicit Symbols(Chip of) {
      for (std::size_t i = 0; i < kKernels.size(); ++i) {
        pointers[i] = (names[i] = kKernels[i].symbol(of)).c_str();
      }
    }

    ByKernel<std::string> names;
    ByKernel<const char*> pointers{};
  };
  static const auto& gfx942 = *new Symbols(Chip::kMi300);
  static const auto& gfx950 = *new Symbols(Chip::kMi350);
  return std::span((chip == Chip::kMi350 ? gfx950 : gfx942).pointers).subspan(kernel, 1);
}

class LoadedKernels final : public Kernels {
 public:
  LoadedKernels(const Hip& hip, Chip chip, const ByKernel<std::string>& code,
                const std::string& fixups_path)
      : hip_(hip), chip_(chip), fixups_(hip, fixups_path, kFixupNames) {
    for (std::size_t i = 0; i < kKernels.size(); ++i) {
      if (code[i].empty()) continue;
      functions_[i] = resident_kernels(
          hip, text("{:x}", stable_hash(code[i])), [&] { return code[i]; }, kKernels[i].path(chip),
          symbol_of(i, chip), "Install a ROCm that loads version 6 code objects")[0];
    }
  }

  uint64_t workspace_bytes(const Problem& problem, const Launch&) override {
    Buffers unused{};
    return AttentionCall(problem, chip_).lay_out(nullptr, unused);
  }

  void launch(const Problem& problem, const Launch& launch) override {
    const AttentionCall call(problem, chip_);
    Buffers buffers{};
    call.lay_out(launch.workspace, buffers);
    if (call.kernel.backward) return backward(call, buffers, launch.stream);
    run(call, launch.stream, [&](Part part) { return forward_arguments(call, buffers, part); });
    fixups_.launch(kFinishRows, buffers, {call.args.seq_q, call.args.heads_q, call.args.batch},
                   launch.stream);
  }

 private:
  template <class Arguments>
  void run(const AttentionCall& call, void* stream, const Arguments& arguments_of) const {
    void* function = functions_[std::ranges::find(kKernels, call.kernel) - kKernels.begin()];
    const int64_t step = call.sequences_per_launch();
    for (int64_t first = 0; first < call.args.batch; first += step) {
      const Part part = {first, std::min(step, call.args.batch - first)};
      auto arguments = arguments_of(part);
      hip_.check(hip_.launch(function, grid_of(call, part), call.kernel.threads(), &arguments,
                             sizeof arguments, stream),
                 "launch AITER's kernel");
    }
  }

  void backward(const AttentionCall& call, const Buffers& buffers, void* stream) const {
    const rocd_attention_problem& args = call.args;
    const int64_t dq_count =
        (call.kernel.packed ? 1 : args.batch) * args.heads_q * args.rows_q * args.dim;
    hip_.check(hip_.hipMemsetAsync(buffers.dq.data, 0, dq_count * sizeof(float), stream),
               "zero AITER's sums");
    fixups_.launch(kReadyRows, buffers, {args.seq_q, args.heads_q, args.batch}, stream);
    run(call, stream, [&](Part part) { return backward_arguments(call, buffers, part); });
    const int64_t threads = std::max(args.seq_q, args.seq_k) * args.dim / kColumnsPerThread;
    fixups_.launch(kGatherGradients, buffers, {threads, args.heads_q, args.batch}, stream);
    fixups_.launch(kFinishQueries, buffers, {args.seq_q, args.heads_q, args.batch}, stream);
    fixups_.launch(kFinishKeys, buffers, {args.seq_k, args.heads_k, args.batch}, stream);
  }

  const Hip& hip_;
  Chip chip_;
  ByKernel<void*> functions_{};
  FixupModule fixups_;
};

}  // namespace

std::unique_ptr<Kernels> make_kernels(const Hip& hip, Chip chip, const ByKernel<std::string>& code,
                                      const std::string& fixups_path) {
  return std::make_unique<LoadedKernels>(hip, chip, code, fixups_path);
}

}  // namespace rocd::impl::aiter
