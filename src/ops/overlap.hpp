// Whether strided tensors share bytes. Comparing address ranges is not enough: slices of one fused
// QKV buffer interleave without touching.
#pragma once

#include "ops/operand.hpp"

namespace rocd::impl {

// Both are exact, except that a layout too tangled to settle quickly counts as overlapping.
bool overlaps_itself(const Operand& tensor);
bool elements_overlap(const Operand& a, const Operand& b);

/// If not, they cannot overlap.
inline bool spans_meet(const Operand& a, const Operand& b) {
  const auto before = [](const Operand& first, const Operand& second) {
    return reinterpret_cast<uintptr_t>(first.data) + first.span_bytes <=
           reinterpret_cast<uintptr_t>(second.data);
  };
  return !before(a, b) && !before(b, a);
}

inline bool overlap(const Operand& a, const Operand& b) {
  return spans_meet(a, b) && elements_overlap(a, b);
}

}  // namespace rocd::impl
