// One KV head of one sequence, with all the queries that use it. This is where packing, lengths,
// pages, masks and GQA are resolved, so that the kernels see only rows and keys.
#pragma once

#include <limits>

#include "cpu/core/matrix.hpp"
#include "cpu/core/team.hpp"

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

// A row is a query of one of the group's heads. Heads vary fastest, so that neighbouring rows see
// nearly the same keys.
class Head {
 public:
  // `index` counts KV heads across all sequences.
  Head(const rocd_attention_problem& problem, rocd_type type, int64_t index);

  const rocd_attention_problem& problem() const { return p_; }
  int64_t rows() const { return queries_.size() * group_; }

  // Neither end ever decreases from one row to the next.
  Span keys_seen_by(int64_t row) const;
  Span keys_seen_by_any(Span rows) const {
    return {keys_seen_by(rows.begin).begin, keys_seen_by(rows.end - 1).end};
  }

  // Multiplied by the scale.
  void load_queries(Span rows, Buffer<float> to) const;
  void load_bias(Span rows, Span keys, Buffer<float> to) const;

  // Calls visit(stream, offset in `keys`, count) for each run of evenly spaced rows of k or v.
  template <class Visit>
  void for_each_run(const rocd_view& view, Span keys, Visit visit) const {
    const int64_t keys_ahead = ceil_div(kBytesAhead, p_.dim * bytes_of(type_));
    if (!p_.block_table.data) {
      const Matrix all = matrix_of(view, type_, sequence_, head_);
      return visit(Stream::by_rows(all.at(keys_.begin + keys.begin, 0), keys_ahead), 0,
                   keys.size());
    }
    const int64_t last_page = (keys_.size() - 1) / p_.rows_k;
    const int64_t pages_ahead = ceil_div(keys_ahead, p_.rows_k);
    int64_t page = keys.begin / p_.rows_k;
    int64_t row = keys.begin % p_.rows_k;
    for (int64_t done = 0; done < keys.size(); ++page, row = 0) {
      const int64_t count = std::min(p_.rows_k - row, keys.size() - done);
      const int64_t here = page_number(page);
      const int64_t later = page_number(std::min(page + pages_ahead, last_page));
      const int64_t ahead = (later - here) * view.stride[0] * bytes_of(type_);
      visit(Stream{matrix_of(view, type_, here, head_).at(row, 0), ahead}, done, count);
      done += count;
    }
  }

  // Adds the sink, normalises, and writes `out` and `lse`. Overwrites `partial`.
  void finish(Span rows, const Partial& partial) const;

 private:
  // How far prefetching leads: past the latency of memory, but within the first-level cache.
  static constexpr int64_t kBytesAhead = 8192;

  int64_t page_number(int64_t page) const {
    const rocd_view& table = p_.block_table;
    return static_cast<const int32_t*>(
        table.data)[sequence_ * table.stride[0] + page * table.stride[1]];
  }
  int64_t query_head(int64_t row) const { return head_ * group_ + row % group_; }
  Matrix row_of(const rocd_view& view, rocd_type type, int64_t row) const;

  const rocd_attention_problem& p_;
  rocd_type type_;
  int64_t sequence_, head_, group_;
  Span queries_, keys_;  // Rows of q and k.
};

}  // namespace rocd::impl::cpu
