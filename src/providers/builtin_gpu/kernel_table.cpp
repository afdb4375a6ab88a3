#include "providers/builtin_gpu/kernel_table.hpp"

#include <optional>

#include "providers/builtin_gpu/planning.hpp"

namespace rocd::impl::builtin_gpu {
namespace {

/// With its merge, if it has one. Nothing for a pass, which is tested with the kernels that use it.
std::optional<TestedKernel> describe_kernel(const gpu::EntryPoint& entry, rocd_type type,
                                            gpu::Target target) {
  using enum gpu::Kernel;
  const auto name_of = [&](gpu::Kernel merge) { return find_entry_point(merge, type)->name; };
  const auto product = [&](rocd_op op) -> TestedKernel {
    const gpu::GemmShape tile = gpu::gemm_shape(entry.kernel);
    return {entry.name,
            name_of(kGemmReduce),
            op,
            type,
            tile.m,
            tile.n,
            tile.depth_bytes / type_bytes(type)};
  };
  switch (entry.kernel) {
    case kAttention64:
    case kAttention128:
    case kAttention256:
    case kDecode64:
    case kDecode128: {
      const gpu::AttentionShape tile = gpu::attention_shape(entry.kernel, type, target);
      return {{entry.name, name_of(kAttentionCombine), ROCD_OP_ATTENTION_FORWARD, type, tile.rows(),
               tile.keys, tile.head}};
    }
    case kBackward64:
    case kBackward128:
    case kBackward256: {
      const gpu::BackwardShape tile = gpu::backward_shape(entry.kernel, type, target);
      return {{entry.name, name_of(kBackwardCombine), ROCD_OP_ATTENTION_BACKWARD, type, tile.rows(),
               tile.swept, tile.head}};
    }
    case kGemm:
    case kGemmSkinny:
      return product(ROCD_OP_GEMM);
    case kMatmul4Bit:
    case kMatmul4BitSkinny:
      return product(ROCD_OP_MATMUL_4BIT);
    case kMatvec4Bit:
      return {{entry.name, nullptr, ROCD_OP_MATMUL_4BIT, type, 1,
               gpu::kPlainThreads / target.wave * gpu::kMatvecRows, target.wave * gpu::kCodeRun}};
    case kQuantize:
      return {{entry.name, nullptr, ROCD_OP_QUANTIZE_4BIT, type, 1, gpu::kConvertValues}};
    case kDequantize:
      return {{entry.name, nullptr, ROCD_OP_DEQUANTIZE_4BIT, type, 1, gpu::kConvertValues}};
    case kAttentionCombine:
    case kBackwardSetup:
    case kBackwardCombine:
    case kLargeQueries:
    case kLargeKeys:
    case kGemmReduce:
    case kCopyMatrix:
      break;
  }
  return std::nullopt;
}

}  // namespace

KernelTable::KernelTable(gpu::Target target) {
  for (const gpu::EntryPoint& entry : gpu::kEntryPoints) {
    for (const rocd_type type : kTypes) {
      if (find_entry_point(entry.kernel, type) != &entry) continue;
      const std::optional<TestedKernel> kernel = describe_kernel(entry, type, target);
      if (!kernel || !is_defined(kernel->op, type)) continue;
      first_[&entry - gpu::kEntryPoints][type] = static_cast<uint16_t>(kernels_.size());
      kernels_.emplace_back(*kernel).merge = nullptr;
      if (kernel->merge != nullptr) kernels_.push_back(*kernel);
    }
  }
}

}  // namespace rocd::impl::builtin_gpu
