#include "ops/attention/indices.hpp"

#include <algorithm>

#include "common/arithmetic.hpp"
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

/// Entries outside the length and the windows are never followed, and may hold anything.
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

namespace {

/// `side` is "q" or "k".
void check_packing(CallSpec& call, const std::string& side) {
  const TensorSpec* ends = call.find("cu_seqlens_" + side);
  if (ends == nullptr) return;
  const std::string& name = ends->name;
  const auto row = [&](int64_t i) { return static_cast<int64_t>(ends->stored.at(i)); };
  const int64_t last = ends->stored.count() - 1, rows = call[side].shape[2];
  if (last < 0) reject("tensor '{}' has 0 elements, expected at least 1", name);
  if (row(0) != 0) {
    reject("{}[0] is {}, expected 0: a case holds no rows of no sequence", name, row(0));
  }
  int64_t longest = 0;
  for (int64_t i = 1; i <= last; ++i) {
    const int64_t length = row(i) - row(i - 1);
    if (length < 0) reject("{}[{}] is {}, less than the {} before it", name, i, row(i), row(i - 1));
    longest = std::max(longest, length);
  }
  if (row(last) != rows) {
    reject("{}[{}] is {}, expected {}'s {} rows: a case holds no rows of no sequence", name, last,
           row(last), side, rows);
  }
  call.options.values["max_seqlen_" + side] = text("{}", longest);
  call.read_option("max_seqlen_" + side);
}

}  // namespace

void check_attention_indices(CallSpec& call) {
  for (const char* side : {"q", "k"}) check_packing(call, side);
  if (call.find("seqlens_k") == nullptr) return;
  // The library's own checks, on the file's copy of the values.
  Call planned(call.op, call.args(), Purpose::kPlan);
  const auto contents = [&](const char* name) {
    const TensorSpec* tensor = call.find(name);
    return tensor != nullptr ? const_cast<char*>(tensor->stored.bytes.data()) : nullptr;
  };
  rocd_attention_problem& problem = planned.problem.as.attention;
  problem.cu_seqlens_q.data = contents("cu_seqlens_q");
  problem.seqlens_k.data = contents("seqlens_k");
  problem.block_table.data = contents("block_table");
  check_lengths(problem);
}

int64_t invent_attention_index(CallSpec& call, const TensorSpec& tensor, int64_t at) {
  const auto bounded = [&](int64_t length, const std::string& side) {
    const std::string key = "max_seqlen_" + side;
    const int64_t bound = call.options.has(key) ? call.options.number<int64_t>(key) : 0;
    return std::min<int64_t>({length, bound > 0 ? bound : length, INT32_MAX});
  };
  const Shape& k = call["k"].shape;
  if (tensor.name == "mask") return 1;
  // FP8 of either sign, from 1/16 to 1.
  if (tensor.stored.type->bytes() == 1) return (0x18 + at * 13 % 32) | (at * 5 % 7 % 2) << 7;
  if (tensor.name == "block_table") {
    constexpr int64_t kScatter = 7919;
    return at * kScatter % std::clamp<int64_t>(k[0], 1, INT32_MAX);
  }
  if (tensor.name == "seqlens_k") {
    const TensorSpec* table = call.find("block_table");
    return k[0] == 0 ? 0 : bounded((table != nullptr ? table->shape[1] : 1) * k[2], "k");
  }
  // Both sides may share it.
  const auto& args = *static_cast<const rocd_attention_args*>(
      call.args(operation_of(call.op).forward != 0 ? "forward" : ""));
  int64_t rows = INT32_MAX, longest = INT32_MAX;
  for (const auto& [side, ends] : {std::pair("q", args.cu_seqlens_q), {"k", args.cu_seqlens_k}}) {
    if (ends != &tensor.tensor) continue;
    rows = std::min(rows, call[side].shape[2]);
    longest = bounded(longest, side);
  }
  const int64_t sequences = std::max<int64_t>(tensor.bytes / kI32.bytes() - 1, 1);
  return std::min(at * std::min(ceil_div(rows, sequences), longest), rows);
}

}  // namespace rocd::impl
