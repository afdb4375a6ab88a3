// An attention problem in AOTriton's terms.
#pragma once

#include <array>
#include <cstdint>

#include "ops/problem.hpp"
#include "providers/aotriton/releases.hpp"

namespace rocd::impl::aotriton {

/// The simplest mask that hides the same keys. A decoding step's causal mask hides none.
struct Mask {
  enum Kind {
    kNone,
    kTopLeft,      ///< Causal. Preferred where both alignments agree.
    kBottomRight,  ///< Causal.
    kWindow,
    kShiftedWindow  ///< Moves with lengths that only the device knows, so cannot be passed.
  };

  Kind kind = kNone;
  /// For kWindow, query i sees keys [i - left, i + right]. Either may be negative.
  int64_t left = 0, right = 0;
  bool square = false;        ///< Every sequence has as many keys as queries.
  bool keyless_rows = false;  ///< Of a dense problem. A packed one's are found on the device.
};

struct Operand {
  const char* name;
  const rocd_view& view;
  std::array<int64_t, 4> shape;
};

struct Call {
  Call(const Problem& problem, const Release& target);

  /// q, k, v, out and bias, the last of which may be absent.
  [[nodiscard]] std::array<Operand, 5> operands() const;

  [[nodiscard]] bool packed() const { return args.cu_seqlens_q.data != nullptr; }
  [[nodiscard]] bool biased() const { return args.bias.data != nullptr; }

  /// The number that AOTriton is told. See select_rows for why a packed call has more.
  [[nodiscard]] int64_t sequences() const { return packed() ? 2 * args.batch - 1 : args.batch; }

  /// Whether there may be rows that AOTriton is not given or gets wrong, for finish_rows to write.
  [[nodiscard]] bool may_leave_rows() const { return packed() || biased(); }

  /// Whether AOTriton's results are not final, and the kernels of fixups.hpp must run.
  [[nodiscard]] bool needs_fixups() const;

  /// The elements of LSE that AOTriton writes to the workspace; 0 if none.
  [[nodiscard]] int64_t scratch_lse_count() const;

  const rocd_attention_problem& args;
  const Release& release;
  rocd_type type;
  Mask mask;
};

/// What the kernels are compiled to assume of every pointer.
inline bool is_aligned(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

}  // namespace rocd::impl::aotriton
