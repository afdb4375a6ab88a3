#include "ops/attention/lengths.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace rocd::impl {
namespace {

int64_t at(const rocd_vector& vector, int64_t index) {
  return static_cast<const int32_t*>(vector.data)[index * vector.stride];
}

void check_boundaries(const rocd_vector& boundaries, char side, int64_t sequences, int64_t rows,
                      int64_t longest) {
  if (boundaries.data == nullptr) return;
  int64_t previous = 0;
  for (int64_t i = 0; i <= sequences; ++i) {
    const int64_t row = at(boundaries, i);
    if (row < previous || row > rows) {
      reject("cu_seqlens_{}[{}] is {}; it must be from {} to {}'s {} rows", side, i, row, previous,
             side, rows);
    }
    if (i > 0 && row - previous > longest) {
      reject("cu_seqlens_{} gives sequence {} {} rows, but max_seqlen_{} is {}", side, i - 1,
             row - previous, side, longest);
    }
    previous = row;
  }
}

/// Entries that no query can see are never followed, and may hold anything.
void check_pages(const rocd_attention_problem& problem, int64_t sequence, int64_t length) {
  const rocd_vector& starts = problem.cu_seqlens_q;
  const int64_t queries =
      starts.data != nullptr ? at(starts, sequence + 1) - at(starts, sequence) : problem.seq_q;
  const int64_t diagonal = problem.bottom_right != 0 ? length - queries : 0;
  const int64_t first = problem.window_left == ROCD_WINDOW_OPEN
                            ? 0
                            : std::max<int64_t>(diagonal - problem.window_left, 0);
  const int64_t end = problem.window_right == ROCD_WINDOW_OPEN
                          ? length
                          : std::min(diagonal + queries + problem.window_right, length);
  if (queries == 0 || first >= end) return;
  const rocd_view& table = problem.block_table;
  const rocd_vector row{static_cast<int32_t*>(table.data) + sequence * table.stride[0],
                        table.stride[1]};
  for (int64_t slot = first / problem.rows_k; slot * problem.rows_k < end; ++slot) {
    const int64_t page = at(row, slot);
    if (page >= 0 && page < problem.pages) continue;
    reject("block_table[{}, {}] is {}, but k has {} pages", sequence, slot, page, problem.pages);
  }
}

}  // namespace

void check_lengths(const rocd_attention_problem& problem) {
  check_boundaries(problem.cu_seqlens_q, 'q', problem.batch, problem.rows_q, problem.seq_q);
  check_boundaries(problem.cu_seqlens_k, 'k', problem.batch, problem.rows_k, problem.seq_k);
  if (problem.seqlens_k.data == nullptr) return;
  for (int64_t sequence = 0; sequence < problem.batch; ++sequence) {
    const int64_t length = at(problem.seqlens_k, sequence);
    if (length < 0 || length > problem.seq_k) {
      reject("seqlens_k[{}] is {}; it must be from 0 to {}", sequence, length, problem.seq_k);
    }
    if (problem.block_table.data != nullptr) check_pages(problem, sequence, length);
  }
}

}  // namespace rocd::impl
