// An attention problem in AOTriton's terms.
#pragma once

#include <array>
#include <cstdint>

#include "ops/problem.hpp"
#include "providers/aotriton/fixups.hpp"
#include "providers/aotriton/releases.hpp"
#include "providers/attention_common/mask.hpp"
#include "providers/attention_common/operands.hpp"

namespace rocd::impl::aotriton {

enum Gradient { kDout, kDq, kDk, kDv };

/// The device memory that a call needs besides its operands. What it does not need is null.
struct Buffers {
  int32_t* counter = nullptr;
  Philox* philox = nullptr;
  int32_t* bounds_q = nullptr;
  int32_t* bounds_k = nullptr;
  int32_t* starts_q = nullptr;
  float* lse = nullptr;  ///< The caller's own, if AOTriton can use it as it is.
  float* delta = nullptr;
  LargeRows large{};
  std::array<StridedTensor, 4> gradients{};  ///< Each is the caller's own unless staged.
  uint64_t bytes = 0;                        ///< How much of the workspace they take.
};

struct AttentionCall {
  AttentionCall(const Problem& problem, const Release& target);

  [[nodiscard]] bool packed() const { return args.cu_seqlens_q.data != nullptr; }
  [[nodiscard]] bool biased() const { return args.bias.data != nullptr; }
  [[nodiscard]] bool grouped() const { return args.heads_q != args.heads_k; }
  [[nodiscard]] bool drops() const { return args.dropout != 0; }

  /// Only the provider that drew a dropout mask can draw it again, so such a call is accepted in
  /// both directions or in neither.
  [[nodiscard]] bool needs_forward() const { return !backward || drops(); }
  [[nodiscard]] bool needs_backward() const { return backward || drops(); }

  /// The number that AOTriton is told. See select_rows for why a packed call has more.
  [[nodiscard]] int64_t sequences() const { return packed() ? 2 * args.batch - 1 : args.batch; }

  /// Whether AOTriton's LSE has a place for each packed row, and none for padding.
  [[nodiscard]] bool packs_lse() const { return packed() && release.packs_lse(); }

  /// Whether there may be rows that AOTriton is not given or gets wrong, for a fix-up to write.
  [[nodiscard]] bool may_leave_rows() const { return packed() || biased(); }

  /// Whether a fix-up kernel must go over the rows: after forward, or before backward.
  [[nodiscard]] bool converts_rows() const;

  /// Whether AOTriton cannot use this gradient where it lies, and gets a copy in the workspace.
  [[nodiscard]] bool stages(const StridedTensor& gradient) const;

  /// Whether any kernel of fixups.hpp must run.
  [[nodiscard]] bool needs_fixups() const { return converts_rows() || drops(); }

  /// Divides `workspace`, which may be null, among the buffers that the call needs.
  [[nodiscard]] Buffers buffers_in(void* workspace) const;

  const rocd_attention_problem& args;
  const Release& release;
  rocd_type type;
  bool backward;
  Mask mask;
};

}  // namespace rocd::impl::aotriton
