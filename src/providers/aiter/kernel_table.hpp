// Those of AITER's assembly kernels that are used. Each is a code object of its own.
#pragma once

#include <rocm_dispatch/provider.h>

#include <array>
#include <optional>
#include <string>

#include "platform/machine.hpp"
#include "providers/attention_common/mask.hpp"

namespace rocd::impl::aiter {

/// MI308X is a gfx942 with forward kernels of its own, which differ only in their scheduling.
enum class Chip { kMi300, kMi308, kMi350 };

std::optional<Chip> chip_of(const Gpu& gpu);

struct Kernel {
  bool backward;
  rocd_type type;
  int64_t dim, dim_v;
  Mask::Kind mask;
  bool packed;

  bool operator==(const Kernel&) const = default;

  [[nodiscard]] rocd_op op() const {
    return backward ? ROCD_OP_ATTENTION_BACKWARD : ROCD_OP_ATTENTION_FORWARD;
  }

  [[nodiscard]] bool runs_on(Chip chip) const { return chip != Chip::kMi350 || dim != 64; }

  /// Below the processor's folder, as "fmha_v3_fwd/MI300/fwd_hd128_bf16_rtne.co".
  [[nodiscard]] std::string path(Chip chip) const;
  [[nodiscard]] std::string symbol(Chip chip) const;

  /// A workgroup's queries in forward, and its keys in backward.
  [[nodiscard]] int64_t tile(Chip chip) const {
    if (backward) return chip == Chip::kMi350 ? 256 : 192;
    return dim == 128 ? 256 : 128;
  }

  [[nodiscard]] unsigned threads() const { return !backward && dim == 128 ? 512 : 256; }

  /// gfx942's forward for heads of 192 is another design, with a grid of its own.
  [[nodiscard]] bool is_heads_first(Chip chip) const { return chip != Chip::kMi350 && dim == 192; }
};

/// Snapshots store a bit for each, so new ones go last.
inline constexpr auto kKernels = [] {
  std::array<Kernel, 32> all{};
  auto* next = all.begin();
  for (const bool packed : {false, true}) {
    for (const Mask::Kind mask : {Mask::kNone, Mask::kTopLeft, Mask::kBottomRight}) {
      for (const int64_t dim : {128, 192}) {
        if (mask != Mask::kTopLeft) *next++ = {false, ROCD_TYPE_BF16, dim, 128, mask, packed};
      }
      for (const int64_t dim : {64, 128}) {
        for (const rocd_type type : {ROCD_TYPE_F16, ROCD_TYPE_BF16}) {
          *next++ = {true, type, dim, dim, mask, packed};
        }
      }
    }
  }
  return all;
}();

/// Indexed as kKernels.
template <class T>
using ByKernel = std::array<T, kKernels.size()>;

inline constexpr const char* kFolders[] = {"fmha_v3_fwd", "fmha_v3_bwd"};

}  // namespace rocd::impl::aiter
