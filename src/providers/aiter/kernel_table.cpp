#include "providers/aiter/kernel_table.hpp"

#include "support/text.hpp"

namespace rocd::impl::aiter {
namespace {

std::string stem_of(const Kernel& kernel, Chip chip) {
  const bool is_bf16 = kernel.type == ROCD_TYPE_BF16;
  // gfx942 rounds to bf16 in software, and has kernels that truncate as well.
  const char* rounding = is_bf16 && chip != Chip::kMi350 ? "_rtne" : "";
  const char* causal = kernel.mask != Mask::kNone ? "_causal" : "";
  const char* group = kernel.packed ? "_group" : "";
  if (!kernel.backward) {
    const char* wide = chip == Chip::kMi350 ? "192_hd128" : "192x128";
    return text("fwd_hd{}_bf16{}{}{}", kernel.dim == 128 ? "128" : wide, causal, rounding, group);
  }
  // a32 sums dq in f32, and pssk takes any lengths.
  return text("bwd_hd{}_{}{}{}_a32{}_pssk{}{}", kernel.dim, is_bf16 ? "bf16" : "fp16", causal,
              kernel.mask == Mask::kBottomRight ? "_br" : "", rounding,
              kernel.dim == 128 ? "ddv" : "", group);
}

}  // namespace

std::optional<Chip> chip_of(const Gpu& gpu) {
  constexpr int kMi308UnitsPerDie = 20;  // The others have 38.
  if (gpu.target.processor == "gfx950") return Chip::kMi350;
  if (gpu.target.processor != "gfx942") return std::nullopt;
  return gpu.compute_units % kMi308UnitsPerDie == 0 ? Chip::kMi308 : Chip::kMi300;
}

std::string Kernel::path(Chip chip) const {
  const char* model = chip == Chip::kMi308 ? "MI308/" : "MI300/";
  return text("{}/{}{}.co", kFolders[backward ? 1 : 0],
              backward || chip == Chip::kMi350 ? "" : model, stem_of(*this, chip));
}

std::string Kernel::symbol(Chip chip) const {
  const std::string name = "fmha_" + stem_of(*this, chip);
  return text("_ZN5aiter{}{}E", name.size(), name);
}

}  // namespace rocd::impl::aiter
