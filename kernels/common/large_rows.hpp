// The gradients of rows whose lse is too large to use. A fast kernel gives those rows no weights,
// and then a thread for each query, and next one for each key, adds what is missing. All take their
// logits from one function, so a row's weights sum to 1 however coarse the logits are.
#pragma once

#include "common/elements.hpp"
#include "common/lse.hpp"
#include "common/tanh.hpp"

namespace rocd {

/// `Logit` is the type in which forward added the bias. `gain(head, query, key)` is what dropout
/// multiplies a weight by.
template <class Logit, class Gain>
class LargeRowGradients {
 public:
  ROCD_PER_THREAD LargeRowGradients(const rocd_attention_problem& problem, rocd_type type,
                                    const LargeRows& large, int64_t sequence, Gain gain)
      : p_(problem),
        type_(type),
        large_(large),
        sequence_(sequence),
        gain_(gain),
        group_(static_cast<int>(problem.heads_q) / static_cast<int>(problem.heads_k)),
        queries_(extent(problem.cu_seqlens_q, problem.seq_q)),
        keys_(extent(problem.cu_seqlens_k, problem.seq_k)) {}

  ROCD_PER_THREAD void finish_query(int head, int query) const {
    if (query >= queries_.count || !is_large(head, query)) return;
    LargeRow& row = record(head, query);
    row = {};
    // Most such rows are padding, on which no loss depends.
    bool matters = false;
    for (int d = 0; d < p_.dim_v; ++d)
      matters |= get(p_.dout, of_query(p_.dout, head, query), d) != 0;
    if (!matters) return;
    row = softmax(head, query);
    large_.flags[sequence_ * p_.heads_k + head / group_] = 1;

    for (int column = 0; column < p_.dim; column += kColumns) {
      float sums[kColumns] = {};
      for (int key = first_key(query); key < end_key(query); ++key) {
        add(sums, term(row, head, query, key, /*of_logit=*/true), p_.k,
            of_key(p_.k, head / group_, key), column, p_.dim);
      }
      accumulate(sums, p_.dq, of_query(p_.dq, head, query), column, p_.dim);
    }
  }

  ROCD_PER_THREAD void finish_key(int kv_head, int key) const {
    if (key >= keys_.count || large_.flags[sequence_ * p_.heads_k + kv_head] == 0) return;
    for (int pass = 0; pass < 2; ++pass) {
      const bool is_dk = pass == 0;
      const rocd_view& from = is_dk ? p_.q : p_.dout;
      const rocd_view& to = is_dk ? p_.dk : p_.dv;
      const int64_t columns = is_dk ? p_.dim : p_.dim_v;
      for (int column = 0; column < columns; column += kColumns) {
        float sums[kColumns] = {};
        for (int i = 0; i < group_ * queries_.count; ++i) {
          const int head = kv_head * group_ + i % group_, query = i / group_;
          if (key < first_key(query) || key >= end_key(query) || !is_large(head, query)) continue;
          add(sums, term(record(head, query), head, query, key, is_dk), from,
              of_query(from, head, query), column, columns);
        }
        accumulate(sums, to, of_key(to, kv_head, key), column, columns);
      }
    }
  }

 private:
  static constexpr int kColumns = 16;
  static constexpr Logit kHidden = -__builtin_huge_valf();

  struct Extent {
    int first, count;
  };

  [[nodiscard]] ROCD_PER_THREAD Extent extent(const rocd_vector& starts, int64_t longest) const {
    const auto* at = static_cast<const int32_t*>(starts.data);
    if (at == nullptr) return {0, static_cast<int>(longest)};
    const int first = at[sequence_ * starts.stride];
    const int count = at[(sequence_ + 1) * starts.stride] - first;
    return {first, count < longest ? count : static_cast<int>(longest)};
  }

  [[nodiscard]] ROCD_PER_THREAD int64_t diagonal(int query) const {
    return int64_t{query} + (p_.bottom_right != 0 ? keys_.count - queries_.count : 0);
  }
  [[nodiscard]] ROCD_PER_THREAD int first_key(int query) const {
    const int64_t first = p_.window_left < 0 ? 0 : diagonal(query) - p_.window_left;
    return first > 0 ? static_cast<int>(first) : 0;
  }
  [[nodiscard]] ROCD_PER_THREAD int end_key(int query) const {
    const int64_t end = p_.window_right < 0 ? keys_.count : diagonal(query) + p_.window_right + 1;
    return end < keys_.count ? static_cast<int>(end) : keys_.count;
  }

  [[nodiscard]] ROCD_PER_THREAD int64_t of_query(const rocd_view& view, int head, int query) const {
    return sequence_ * view.stride[0] + head * view.stride[1] +
           (queries_.first + query) * view.stride[2];
  }
  [[nodiscard]] ROCD_PER_THREAD int64_t of_key(const rocd_view& view, int head, int key) const {
    return sequence_ * view.stride[0] + head * view.stride[1] +
           (keys_.first + key) * view.stride[2];
  }
  [[nodiscard]] ROCD_PER_THREAD float get(const rocd_view& view, int64_t row, int column) const {
    return load_element(view.data, type_, row + column * view.stride[3]);
  }

  [[nodiscard]] ROCD_PER_THREAD bool is_large(int head, int query) const {
    return large_.include(static_cast<const float*>(p_.lse.data)[of_query(p_.lse, head, query)]);
  }
  [[nodiscard]] ROCD_PER_THREAD LargeRow& record(int head, int query) const {
    const int64_t batch = p_.cu_seqlens_q.data != nullptr ? 0 : sequence_;
    return large_.rows[(batch * p_.heads_q + head) * p_.rows_q + queries_.first + query];
  }

  [[nodiscard]] ROCD_PER_THREAD float dot(const rocd_view& by_query, const rocd_view& by_key,
                                          int head, int query, int key, int64_t columns) const {
    const int64_t a = of_query(by_query, head, query), b = of_key(by_key, head / group_, key);
    float sum = 0;
    for (int d = 0; d < columns; ++d)
      sum = __builtin_fmaf(get(by_query, a, d), get(by_key, b, d), sum);
    return sum;
  }

  /// What softcap makes of a score, over the cap.
  [[nodiscard]] ROCD_PER_THREAD float cap_ratio(float score) const {
    const float x = score * p_.scale / p_.softcap;
    return x * x < kTanhSeriesLimit ? tanh_series(x) : 1 - 2 / (__builtin_expf(2 * x) + 1);
  }

  struct Score {
    Logit logit;
    float cap_slope = 1;
  };

  /// The multiplications are fused by hand, so that no two callers round differently.
  [[nodiscard]] ROCD_PER_THREAD Score score(int head, int query, int key) const {
    const auto in = [&](const rocd_view& view) {
      return of_query(view, head, query) + (keys_.first + key) * view.stride[3];
    };
    const auto* mask = static_cast<const uint8_t*>(p_.mask.data);
    float bias =
        p_.bias.data != nullptr ? load_element(p_.bias.data, p_.bias_type, in(p_.bias)) : 0;
    if (bias == kHidden || (mask != nullptr && mask[in(p_.mask)] == 0)) return {kHidden};
    if (const auto* slopes = static_cast<const float*>(p_.alibi_slopes.data)) {
      const float distance =
          __builtin_fabsf(static_cast<float>(static_cast<int>(diagonal(query)) - key));
      bias = __builtin_fmaf(-slopes[of_query(p_.alibi_slopes, head, 0)], distance, bias);
    }
    const float product = dot(p_.q, p_.k, head, query, key, p_.dim);
    if (p_.softcap != 0) {
      const float ratio = cap_ratio(product);
      return {__builtin_fmaf(ratio, p_.softcap, bias), (1 - ratio) * (1 + ratio)};
    }
    if constexpr (sizeof(Logit) == sizeof(float)) return {__builtin_fmaf(product, p_.scale, bias)};
    return {static_cast<Logit>(__builtin_fma(product, p_.scale, bias))};
  }

  [[nodiscard]] ROCD_PER_THREAD float slope(int head, int query, int key) const {
    // The zero keeps the product from being fused into its user.
    return __builtin_fmaf(dot(p_.dout, p_.v, head, query, key, p_.dim_v), gain_(head, query, key),
                          0);
  }

  [[nodiscard]] ROCD_PER_THREAD LargeRow softmax(int head, int query) const {
    const auto* sinks = static_cast<const float*>(p_.sinks.data);
    Logit highest = sinks != nullptr ? sinks[head * p_.sinks.stride] : kHidden;
    float total = highest != kHidden ? 1 : 0, slopes = 0;
    for (int key = first_key(query); key < end_key(query); ++key) {
      const Logit own = score(head, query, key).logit;
      if (own == kHidden) continue;
      const Logit next = own > highest ? own : highest;
      const float kept = __builtin_expf(static_cast<float>(highest - next));
      const float weight = __builtin_expf(static_cast<float>(own - next));
      highest = next;
      total = total * kept + weight;
      slopes = slopes * kept + (weight != 0 ? weight * slope(head, query, key) : 0);
    }
    return {highest, total, slopes / total};
  }

  /// What a row of q or k, or else of dout, is multiplied by.
  [[nodiscard]] ROCD_PER_THREAD float term(const LargeRow& row, int head, int query, int key,
                                           bool of_logit) const {
    if (row.total == 0) return 0;
    const Score own = score(head, query, key);
    const Logit below = own.logit - static_cast<Logit>(row.highest);
    const float weight = __builtin_expf(static_cast<float>(below)) / row.total;
    if (weight == 0) return 0;
    return weight * (of_logit ? (slope(head, query, key) - row.delta) * own.cap_slope * p_.scale
                              : gain_(head, query, key));
  }

  ROCD_PER_THREAD void add(float (&sums)[kColumns], float factor, const rocd_view& view,
                           int64_t row, int column, int64_t columns) const {
    if (factor == 0) return;
#pragma GCC unroll 16
    for (int i = 0; i < kColumns; ++i) {
      if (column + i < columns) sums[i] += factor * get(view, row, column + i);
    }
  }

  ROCD_PER_THREAD void accumulate(const float (&sums)[kColumns], const rocd_view& view, int64_t row,
                                  int column, int64_t columns) const {
#pragma GCC unroll 16
    for (int i = 0; i < kColumns; ++i) {
      if (column + i >= columns) continue;
      store_element(view.data, type_, row + (column + i) * view.stride[3],
                    get(view, row, column + i) + sums[i]);
    }
  }

  const rocd_attention_problem& p_;
  rocd_type type_;
  const LargeRows& large_;
  int64_t sequence_;
  Gain gain_;
  int group_;
  Extent queries_, keys_;
};

}  // namespace rocd
