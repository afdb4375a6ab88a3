// One KV head of one sequence, with all the queries that use it. This is where packing, lengths,
// pages, masks and GQA are resolved, so that the kernels see only rows and keys.
#pragma once

#include <cmath>
#include <limits>

#include "cpu/core/matrix.hpp"

namespace rocd::impl::cpu {

inline constexpr float kMasked = -std::numeric_limits<float>::infinity();
// The running maximum starts finite, so that a masked score minus it is -inf and not NaN.
inline constexpr float kNoMaximum = std::numeric_limits<float>::lowest();

// The softmax of some rows over some keys, not yet normalised. Each row has its largest score, the
// sum of exp(score - largest), and the values weighted by those terms.
struct Partial {
  float* largest;
  float* sum;
  Buffer<float> weighted;

  static Partial take(Arena& arena, int64_t rows, int64_t dim_v) {
    return {arena.take<float>(rows), arena.take<float>(rows),
            take_buffer<float>(arena, rows, dim_v)};
  }
  Partial from(int64_t row) const { return {largest + row, sum + row, weighted.at(row, 0)}; }
};

// Brings one row's `largest` and `sum` up to date. Returns the factor for its earlier terms.
inline float add_logit(float logit, float& largest, float& sum) {
  const float overall = std::max(largest, logit);
  const float decay = std::exp(largest - overall);
  sum = sum * decay + std::exp(logit - overall);
  largest = overall;
  return decay;
}

// What some rows see of a tile.
struct Sight {
  Span keys;             // From the first that any of them sees to the last.
  bool is_plain = true;  // Neither the mask nor the bias changes a score there.
};

// A row is a query of one of the group's heads. Heads vary fastest, so that neighbouring rows see
// nearly the same keys.
class Head {
 public:
  // `index` counts KV heads across all sequences.
  Head(const rocd_attention_problem& problem, rocd_type type, int64_t index);

  const rocd_attention_problem& problem() const { return p_; }
  int64_t rows() const { return queries_.size() * group_; }
  int64_t keys() const { return keys_.size(); }
  int64_t sequence() const { return sequence_; }
  int64_t query(int64_t row) const { return row / group_; }
  int64_t query_head(int64_t row) const { return head_ * group_ + row % group_; }
  // What dropout multiplies the weights that it keeps by.
  float dropout_gain() const { return 1 / (1 - p_.dropout); }

  // Where this head starts, if all heads' rows or keys are laid end to end. Not for a KV cache.
  int64_t rows_before() const { return (place() * p_.rows_q + queries_.begin) * group_; }
  int64_t keys_before() const { return place() * p_.rows_k + keys_.begin; }

  // Neither end ever decreases from one row to the next.
  Span keys_seen_by(int64_t row) const;
  Span keys_seen_by_any(Span rows) const {
    return {keys_seen_by(rows.begin).begin, keys_seen_by(rows.end - 1).end};
  }
  bool sees_all(Span rows, Span keys) const {
    return keys_seen_by(rows.end - 1).begin <= keys.begin &&
           keys_seen_by(rows.begin).end >= keys.end;
  }
  Span rows_that_see_any(Span keys) const;

  Matrix row_of(const rocd_view& view, int64_t row) const { return row_of(view, type_, row); }
  // Not for pages.
  Matrix key_of(const rocd_view& view, int64_t key) const {
    return matrix_of(view, p_.kv_type, sequence_, head_).at(keys_.begin + key, 0);
  }
  float& lse(int64_t row) const {
    return *static_cast<float*>(row_of(p_.lse, ROCD_TYPE_F32, row).data);
  }

  void load_queries(Span rows, float factor, Buffer<float> to) const;
  // Whether load_addends has anything to give.
  bool has_addends(const Sight& sight) const { return !sight.is_plain || p_.alibi_slopes.data; }
  // ALiBi and the bias, with kMasked where the mask hides.
  void load_addends(Span rows, const Sight& sight, Buffer<float> to) const;
  // kMasked without sinks.
  float sink(int64_t row) const;

  // Calls visit(offset_in) for each row until it returns false. offset_in(view) is where `key` is
  // in that row of the mask or the bias.
  template <class Visit>
  void for_each_row(Span rows, int64_t key, Visit visit) const {
    int64_t query = queries_.begin + rows.begin / group_, member = rows.begin % group_;
    const auto offset_in = [&](const rocd_view& view) {
      return sequence_ * view.stride[0] + (head_ * group_ + member) * view.stride[1] +
             query * view.stride[2] + (keys_.begin + key) * view.stride[3];
    };
    for (int64_t row = rows.begin; row < rows.end && visit(offset_in); ++row) {
      if (++member < group_) continue;
      member = 0;
      ++query;
    }
  }

  // Calls visit(matrix, offset in `keys`, count) for each run of evenly spaced rows of k or v.
  template <class Visit>
  void for_each_run(const rocd_view& view, Span keys, Visit visit) const {
    if (!p_.block_table.data) return visit(key_of(view, keys.begin), 0, keys.size());
    int64_t page = keys.begin / p_.rows_k;
    int64_t row = keys.begin % p_.rows_k;
    for (int64_t done = 0; done < keys.size(); ++page, row = 0) {
      const int64_t count = std::min(p_.rows_k - row, keys.size() - done);
      visit(matrix_of(view, p_.kv_type, page_number(page), head_).at(row, 0), done, count);
      done += count;
    }
  }

  // Adds the sink, normalises, and writes `out` and `lse`. Overwrites `partial`.
  void finish(Span rows, const Partial& partial) const;

 private:
  int64_t page_number(int64_t page) const {
    const rocd_view& table = p_.block_table;
    return static_cast<const int32_t*>(
        table.data)[sequence_ * table.stride[0] + page * table.stride[1]];
  }
  int64_t place() const { return p_.cu_seqlens_q.data ? head_ : sequence_ * p_.heads_k + head_; }
  Matrix row_of(const rocd_view& view, rocd_type type, int64_t row) const;

  const rocd_attention_problem& p_;
  rocd_type type_;
  int64_t sequence_, head_, group_;
  Span queries_, keys_;  // Rows of q and k.
  Span window_;          // Query i sees the keys from i + begin to before i + end.
};

// Works on whole vectors. What is masked is replaced, since its score may be NaN.
inline void apply_addends(const float* addends, int64_t count, float* scores) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats addend = load(addends + i);
    store(addend == kMasked ? addend : load(scores + i) + addend, scores + i);
  }
}

}  // namespace rocd::impl::cpu
