#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "reference/arithmetic.hpp"
#include "reference/reference.hpp"

namespace rocd::reference {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

int64_t integer(const View& view, int64_t i, int64_t j = 0) {
  return static_cast<int64_t>(view.get(i, j));
}

/// The rows that one sequence occupies.
struct Rows {
  int64_t first, count;
};

Rows rows_of(const View& cumulative, int64_t sequence, int64_t length) {
  if (!cumulative) return {0, length};
  const int64_t first = integer(cumulative, sequence);
  return {first, integer(cumulative, sequence + 1) - first};
}

/// One KV head of one sequence, and the query heads that share it.
class HeadGroup {
 public:
  HeadGroup(const Attention& problem, int64_t sequence, int64_t head_k, Type arithmetic)
      : p_(problem),
        sequence_(sequence),
        head_k_(head_k),
        arithmetic_(arithmetic),
        queries_(rows_of(p_.cu_seqlens_q, sequence, p_.seq_q)),
        keys_(rows_of(p_.cu_seqlens_k, sequence,
                      p_.seqlens_k ? integer(p_.seqlens_k, sequence) : p_.seq_k)),
        k_(keys_.count * p_.dim),
        v_transposed_(p_.dim_v * keys_.count) {
    for (int64_t j = 0; j < keys_.count; ++j) {
      for (int64_t d = 0; d < p_.dim; ++d) k_[j * p_.dim + d] = cached(p_.k, j, d);
      for (int64_t d = 0; d < p_.dim_v; ++d)
        v_transposed_[d * keys_.count + j] = cached(p_.v, j, d);
    }
  }

  void attend() const {
    const int64_t group = p_.heads_q / p_.heads_k;
    for (int64_t head = head_k_ * group; head < (head_k_ + 1) * group; ++head) {
      for (int64_t i = 0; i < queries_.count; ++i) attend_row(head, i);
    }
  }

 private:
  [[nodiscard]] double kept(double value) const { return rounded(arithmetic_, value); }

  [[nodiscard]] double cached(const View& cache, int64_t j, int64_t column) const {
    if (!p_.block_table) return cache.get(sequence_, head_k_, keys_.first + j, column);
    const int64_t page = integer(p_.block_table, sequence_, j / p_.page_size);
    return cache.get(page, head_k_, j % p_.page_size, column);
  }

  [[nodiscard]] bool sees(int64_t i, int64_t j) const {
    const int64_t diagonal = i + (p_.bottom_right ? keys_.count - queries_.count : 0);
    return (!p_.window_left || diagonal - j <= *p_.window_left) &&
           (!p_.window_right || j - diagonal <= *p_.window_right);
  }

  [[nodiscard]] std::vector<double> scores(int64_t head, int64_t i) const {
    const int64_t row = queries_.first + i;
    std::vector<double> query(p_.dim);
    for (int64_t d = 0; d < p_.dim; ++d) query[d] = p_.q.get(sequence_, head, row, d);
    std::vector<double> result(keys_.count, kHidden);
    for (int64_t j = 0; j < keys_.count; ++j) {
      if (!sees(i, j)) continue;
      double score = kept(p_.scale * kept(dot(arithmetic_, query.data(), &k_[j * p_.dim], p_.dim)));
      if (p_.softcap != 0) score = kept(p_.softcap * std::tanh(score / p_.softcap));
      if (p_.bias) score = kept(score + p_.bias.get(sequence_, head, row, keys_.first + j));
      result[j] = score;
    }
    return result;
  }

  /// Turns scores into weights, and returns the log of the denominator.
  double softmax(std::vector<double>& row, double sink) const {
    double largest = sink;
    for (const double score : row) largest = std::isnan(score) ? score : std::max(largest, score);
    if (largest == kHidden) {
      std::ranges::fill(row, 0.0);
      return kHidden;
    }
    double sum = std::exp(sink - largest);
    for (double& entry : row) {
      entry = accumulated(arithmetic_, std::exp(accumulated(arithmetic_, entry - largest)));
      sum = accumulated(arithmetic_, sum + entry);
    }
    for (double& entry : row) entry = kept(entry / sum);
    return accumulated(arithmetic_, largest + std::log(sum));
  }

  void attend_row(int64_t head, int64_t i) const {
    const int64_t row = queries_.first + i;
    std::vector<double> weights = scores(head, i);
    const double lse = softmax(weights, p_.sinks ? p_.sinks.get(head) : kHidden);
    if (p_.lse) p_.lse.set({sequence_, head, row}, lse);
    for (int64_t d = 0; d < p_.dim_v; ++d) {
      const double* column = v_transposed_.data() + d * keys_.count;
      p_.out.set({sequence_, head, row, d},
                 kept(dot(arithmetic_, weights.data(), column, keys_.count)));
    }
  }

  const Attention& p_;
  int64_t sequence_, head_k_;
  Type arithmetic_;
  Rows queries_, keys_;
  std::vector<double> k_, v_transposed_;
};

}  // namespace

void attention(const Attention& problem, Type arithmetic) {
  for (int64_t sequence = 0; sequence < problem.batch; ++sequence) {
    for (int64_t head_k = 0; head_k < problem.heads_k; ++head_k) {
      HeadGroup(problem, sequence, head_k, arithmetic).attend();
    }
  }
}

}  // namespace rocd::reference
