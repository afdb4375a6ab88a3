// An attention problem in AITER's terms, and whether AITER gets it right.
#pragma once

#include "ops/problem.hpp"
#include "providers/aiter/fixups.hpp"
#include "providers/aiter/kernel_table.hpp"
#include "support/reason.hpp"

namespace rocd::impl::aiter {

class AttentionCall {
 public:
  AttentionCall(const Problem& problem, Chip target);

  /// The place in kKernels of the one that computes it right, if any does.
  [[nodiscard]] std::optional<std::size_t> find_kernel(Why why = {}) const;

  /// For each head of each sequence, of which the longest has `rows`.
  [[nodiscard]] int64_t workgroups(int64_t rows) const;

  /// How many sequences one launch may take, since offsets have 32 bits.
  [[nodiscard]] int64_t sequences_per_launch() const;

  /// Divides `workspace`, which may be null, among the call's buffers, and gives its size.
  uint64_t lay_out(void* workspace, Buffers& buffers) const;

  const rocd_attention_problem& args;
  Chip chip;
  Kernel kernel;  ///< There may be no such.
  int64_t keys;   ///< The rows of k that it is told of.

 private:
  [[nodiscard]] bool sizes_fit(Why why) const;
  [[nodiscard]] bool layouts_fit(Why why) const;
};

}  // namespace rocd::impl::aiter
