#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "framework/reference/arithmetic.hpp"
#include "framework/reference/reference.hpp"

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
      // The first query's window starts earliest, and a page behind it may be gone.
      if (p_.block_table && (queries_.count == 0 || is_behind(0, j))) continue;
      if (is_masked_for_all(j)) continue;
      for (int64_t d = 0; d < p_.dim; ++d) k_[j * p_.dim + d] = p_.k_scale * cached(p_.k, j, d);
      for (int64_t d = 0; d < p_.dim_v; ++d)
        v_transposed_[d * keys_.count + j] = p_.v_scale * cached(p_.v, j, d);
    }
  }

  void attend() const {
    for_each_row([&](int64_t head, int64_t i) { attend_row(head, i); });
  }

  void differentiate(std::vector<double>& dsinks) const {
    std::vector<double> dk(keys_.count * p_.dim), dv(keys_.count * p_.dim_v);
    for_each_row(
        [&](int64_t head, int64_t i) { dsinks[head] += differentiate_row(head, i, dk, dv); });
    for (int64_t j = 0; j < keys_.count; ++j) {
      const int64_t row = keys_.first + j;
      for (int64_t d = 0; d < p_.dim; ++d)
        p_.dk.set({sequence_, head_k_, row, d}, kept(dk[j * p_.dim + d]));
      for (int64_t d = 0; d < p_.dim_v; ++d)
        p_.dv.set({sequence_, head_k_, row, d}, kept(dv[j * p_.dim_v + d]));
    }
  }

 private:
  [[nodiscard]] double kept(double value) const { return rounded(arithmetic_, value); }

  void for_each_row(const std::function<void(int64_t, int64_t)>& visit) const {
    const int64_t group = p_.heads_q / p_.heads_k;
    for (int64_t head = head_k_ * group; head < (head_k_ + 1) * group; ++head) {
      for (int64_t i = 0; i < queries_.count; ++i) visit(head, i);
    }
  }

  [[nodiscard]] std::vector<double> row_of(const View& view, int64_t head, int64_t i,
                                           int64_t columns) const {
    std::vector<double> row(columns);
    for (int64_t d = 0; d < columns; ++d) row[d] = view.get(sequence_, head, queries_.first + i, d);
    return row;
  }

  [[nodiscard]] std::vector<double> after_dropout(std::vector<double> row, int64_t head,
                                                  int64_t i) const {
    for (int64_t j = 0; p_.kept && j < keys_.count; ++j) {
      row[j] = kept(row[j] * p_.kept.get(sequence_, head, i, j) / (1 - p_.dropout));
    }
    return row;
  }

  void add_multiple(double* sums, double factor, const double* terms, int64_t count) const {
    for (int64_t d = 0; d < count; ++d)
      sums[d] = accumulated(arithmetic_, sums[d] + factor * terms[d]);
  }

  [[nodiscard]] double cached(const View& cache, int64_t j, int64_t column) const {
    if (!p_.block_table) return cache.get(sequence_, head_k_, keys_.first + j, column);
    const int64_t page = integer(p_.block_table, sequence_, j / p_.page_size);
    return cache.get(page, head_k_, j % p_.page_size, column);
  }

  [[nodiscard]] int64_t diagonal(int64_t i) const {
    return i + (p_.bottom_right ? keys_.count - queries_.count : 0);
  }

  [[nodiscard]] bool is_behind(int64_t i, int64_t j) const {
    return p_.window_left && diagonal(i) - j > *p_.window_left;
  }

  [[nodiscard]] bool sees(int64_t i, int64_t j) const {
    return !is_behind(i, j) && (!p_.window_right || j - diagonal(i) <= *p_.window_right);
  }

  [[nodiscard]] bool is_masked(int64_t head, int64_t i, int64_t j) const {
    return p_.mask && p_.mask.get(sequence_, head, queries_.first + i, keys_.first + j) == 0;
  }

  [[nodiscard]] bool is_masked_for_all(int64_t j) const {
    bool all = static_cast<bool>(p_.mask);
    for_each_row([&](int64_t head, int64_t i) { all = all && is_masked(head, i, j); });
    return all;
  }

  [[nodiscard]] double sink(int64_t head) const { return p_.sinks ? p_.sinks.get(head) : kHidden; }

  [[nodiscard]] double scaled_score(const std::vector<double>& query, int64_t j) const {
    return kept(p_.scale * kept(dot(arithmetic_, query.data(), &k_[j * p_.dim], p_.dim)));
  }

  [[nodiscard]] std::vector<double> scores(int64_t head, int64_t i) const {
    const int64_t row = queries_.first + i;
    const std::vector<double> query = row_of(p_.q, head, i, p_.dim);
    std::vector<double> result(keys_.count, kHidden);
    for (int64_t j = 0; j < keys_.count; ++j) {
      if (!sees(i, j) || is_masked(head, i, j)) continue;
      double score = scaled_score(query, j);
      if (p_.softcap != 0) score = kept(p_.softcap * std::tanh(score / p_.softcap));
      if (p_.alibi_slopes) {
        score = kept(score - p_.alibi_slopes.get(sequence_, head) * std::fabs(diagonal(i) - j));
      }
      if (p_.bias) score = kept(score + p_.bias.get(sequence_, head, row, keys_.first + j));
      result[j] = score;
    }
    return result;
  }

  /// Turns scores into weights, the sink's too, and returns the log of the denominator.
  double softmax(std::vector<double>& row, double& sink) const {
    double largest = sink;
    for (const double score : row) largest = std::isnan(score) ? score : std::max(largest, score);
    if (largest == kHidden) {
      std::ranges::fill(row, 0.0);
      sink = 0;
      return kHidden;
    }
    double sum = sink = std::exp(sink - largest);
    for (double& entry : row) {
      entry = accumulated(arithmetic_, std::exp(accumulated(arithmetic_, entry - largest)));
      sum = accumulated(arithmetic_, sum + entry);
    }
    for (double& entry : row) entry = kept(entry / sum);
    sink = kept(sink / sum);
    return accumulated(arithmetic_, largest + std::log(sum));
  }

  void attend_row(int64_t head, int64_t i) const {
    const int64_t row = queries_.first + i;
    std::vector<double> weights = scores(head, i);
    double of_sink = sink(head);
    const double lse = softmax(weights, of_sink);
    if (p_.lse) p_.lse.set({sequence_, head, row}, lse);
    weights = after_dropout(weights, head, i);
    for (int64_t d = 0; d < p_.dim_v; ++d) {
      const double* column = v_transposed_.data() + d * keys_.count;
      p_.out.set({sequence_, head, row, d},
                 kept(dot(arithmetic_, weights.data(), column, keys_.count)));
    }
  }

  [[nodiscard]] std::vector<double> recomputed_weights(int64_t head, int64_t i,
                                                       double& of_sink) const {
    of_sink = sink(head);
    std::vector<double> row = scores(head, i);
    // The rounding of lse only shows in f32. A 16-bit score is too coarse to subtract it from, and
    // a huge lse is no excuse.
    constexpr double kHugeLse = 4096;
    const double lse = p_.lse ? p_.lse.get(sequence_, head, queries_.first + i) : kHidden;
    if (arithmetic_ != Type::f32 || std::abs(lse) > kHugeLse) {
      softmax(row, of_sink);
      return row;
    }
    const auto weigh = [&](double& entry) {
      entry = entry == kHidden ? 0 : kept(std::exp(kept(entry - lse)));
    };
    std::ranges::for_each(row, weigh);
    weigh(of_sink);
    return row;
  }

  /// Returns its term of dsinks.
  double differentiate_row(int64_t head, int64_t i, std::vector<double>& dk,
                           std::vector<double>& dv) const {
    const std::vector<double> query = row_of(p_.q, head, i, p_.dim);
    const std::vector<double> dout = row_of(p_.dout, head, i, p_.dim_v);
    double of_sink = 0;
    const std::vector<double> weights = recomputed_weights(head, i, of_sink);
    const std::vector<double> applied = after_dropout(weights, head, i);

    std::vector<double> dweights(keys_.count);
    for (int64_t d = 0; d < p_.dim_v; ++d) {
      add_multiple(dweights.data(), dout[d], v_transposed_.data() + d * keys_.count, keys_.count);
    }
    for (double& entry : dweights) entry = kept(entry);
    dweights = after_dropout(dweights, head, i);
    const double mean =
        p_.out ? dot(arithmetic_, dout.data(), row_of(p_.out, head, i, p_.dim_v).data(), p_.dim_v)
               : dot(arithmetic_, weights.data(), dweights.data(), keys_.count);

    std::vector<double> dq(p_.dim);
    for (int64_t j = 0; j < keys_.count; ++j) {
      if (weights[j] == 0) continue;
      const double tanh =
          p_.softcap != 0 ? kept(std::tanh(scaled_score(query, j) / p_.softcap)) : 0;
      const double dscore =
          kept(p_.scale * kept(weights[j] * (dweights[j] - mean) * (1 - tanh * tanh)));
      add_multiple(dq.data(), dscore, &k_[j * p_.dim], p_.dim);
      add_multiple(&dk[j * p_.dim], dscore, query.data(), p_.dim);
      add_multiple(&dv[j * p_.dim_v], applied[j], dout.data(), p_.dim_v);
    }
    for (int64_t d = 0; d < p_.dim; ++d)
      p_.dq.set({sequence_, head, queries_.first + i, d}, kept(dq[d]));
    return -of_sink * mean;
  }

  const Attention& p_;
  int64_t sequence_, head_k_;
  Type arithmetic_;
  Rows queries_, keys_;
  std::vector<double> k_, v_transposed_;
};

void for_each_group(const Attention& problem, Type arithmetic, auto work) {
  for (int64_t sequence = 0; sequence < problem.batch; ++sequence) {
    for (int64_t head_k = 0; head_k < problem.heads_k; ++head_k) {
      work(HeadGroup(problem, sequence, head_k, arithmetic));
    }
  }
}

}  // namespace

void attention(const Attention& problem, Type arithmetic) {
  for_each_group(problem, arithmetic, [](const HeadGroup& group) { group.attend(); });
}

void attention_backward(const Attention& problem, Type arithmetic) {
  std::vector<double> dsinks(problem.heads_q);
  for_each_group(problem, arithmetic, [&](const HeadGroup& group) { group.differentiate(dsinks); });
  for (int64_t head = 0; problem.dsinks && head < problem.heads_q; ++head)
    problem.dsinks.set({head}, dsinks[head]);
}

}  // namespace rocd::reference
