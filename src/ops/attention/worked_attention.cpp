#include "ops/attention/worked_attention.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/dropout.hpp"

namespace rocd::impl::known {
namespace {

double dot(const Values& a, int64_t row_a, const Values& b, int64_t row_b, int64_t columns) {
  const double* first = &a[row_a * columns];
  return std::inner_product(first, first + columns, &b[row_b * columns], 0.0);
}

void add_row(Values& sums, int64_t to, double factor, const Values& terms, int64_t from,
             int64_t columns) {
  for (int64_t d = 0; d < columns; ++d)
    sums[to * columns + d] += factor * terms[from * columns + d];
}

}  // namespace

Sequence AttentionShape::total() const {
  Sequence sum{};
  for (const Sequence& sequence : sequences) {
    sum.queries += sequence.queries;
    sum.keys += sequence.keys;
  }
  return sum;
}

WorkedAttention::WorkedAttention(Builder& builder, const AttentionShape& shape, bool backward)
    : total(shape.total()),
      q(builder.random(shape.heads_q * total.queries * shape.dim)),
      k(builder.random(shape.heads_k * total.keys * shape.dim)),
      v(builder.random(shape.heads_k * total.keys * shape.dim_v)),
      bias(builder.random(shape.bias ? shape.heads_q * total.queries * total.keys : 0)),
      sinks(builder.random(shape.sinks ? shape.heads_q : 0)),
      dout(builder.random(backward ? shape.heads_q * total.queries * shape.dim_v : 0)),
      out(shape.heads_q * total.queries * shape.dim_v),
      lse(shape.heads_q * total.queries),
      dq(q.size()),
      dk(k.size()),
      dv(v.size()),
      dsinks(sinks.size()),
      shape_(shape) {
  if (shape.hidden_keys != 0) draw_mask(builder);
  for (int head = 0; shape.alibi && head < shape.heads_q; ++head)
    slopes.push_back(0.125 / (1 << head));
  for (int64_t i = 0; shape.is_latent && i < std::ssize(v); ++i) {
    v[i] = k[i / shape.dim_v * shape.dim + i % shape.dim_v];
  }
  if (shape.has_large_rows) {
    // A term that is the same for every key shifts lse, and no weight.
    for (int64_t row = 0; row < 3; ++row) q[row * shape.dim] = -8192;
    for (int64_t row = 0; row < shape.heads_k * total.keys; ++row) k[row * shape.dim] = 4;
  }
  for (int64_t head = 0, row = 0; head < shape.heads_q; ++head) {
    const int64_t head_k = head / (shape.heads_q / shape.heads_k);
    for (int64_t sequence = 0, key = 0; sequence < std::ssize(shape.sequences); ++sequence) {
      for (int64_t index = 0; index < shape.sequences[sequence].queries; ++index) {
        const Query query{sequence, head, index, row++, key, head_k * total.keys + key};
        const Values weights = attend(query);
        if (backward) differentiate(query, weights);
      }
      key += shape.sequences[sequence].keys;
    }
  }
}

/// Runs of keys: one that is hidden here and there, one wholly hidden, one wholly visible, and the
/// rest hidden here and there. Every query sees key 0.
void WorkedAttention::draw_mask(Builder& builder) {
  mask.resize((shape_.masks_keys_alone ? 1 : total.queries) * total.keys);
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    const int64_t key = i % total.keys, run = key / shape_.hidden_keys;
    mask[i] = key == 0 || run == 2 || (run != 1 && key % 5 != 3 && builder.next(3) != 0) ? 1 : 0;
  }
}

int64_t WorkedAttention::past_diagonal(const Query& query, int64_t key) const {
  const auto [queries, keys] = shape_.sequences[query.sequence];
  return key - query.index - (shape_.causal == ROCD_CAUSAL_BOTTOM_RIGHT ? keys - queries : 0);
}

double WorkedAttention::capped_score(const Query& query, int64_t key) const {
  const double score =
      dot(q, query.row, k, query.key_row + key, shape_.dim) / std::sqrt(shape_.dim);
  return shape_.softcap != 0 ? shape_.softcap * std::tanh(score / shape_.softcap) : score;
}

bool WorkedAttention::sees(const Query& query, int64_t key) const {
  const int64_t at = query.row * total.keys + query.first_key + key;
  if (!mask.empty() && mask[at % mask.size()] == 0) return false;
  const int64_t past = past_diagonal(query, key);
  return (shape_.causal == ROCD_CAUSAL_NONE || past <= 0) &&
         -past <= shape_.window_left.value_or(-past) && past <= shape_.window_right.value_or(past);
}

/// The factor that dropout gives a weight.
double WorkedAttention::kept(const Query& query, int64_t key) const {
  if (shape_.dropout == 0) return 1;
  const dropout::HeadMask draws =
      dropout::head_mask(dropout::call_key(0, 0), query.sequence * shape_.heads_q + query.head);
  const dropout::Word draw = dropout::draw(draws.of_row(static_cast<dropout::Word>(query.index)),
                                           draws.of_key(static_cast<dropout::Word>(key)));
  return draw < dropout::threshold(shape_.dropout) ? 0 : 1 / (1.0 - shape_.dropout);
}

/// Returns the weights before dropout.
Values WorkedAttention::attend(const Query& query) {
  Values weights(shape_.sequences[query.sequence].keys, -HUGE_VAL);
  for (int64_t j = 0; j < std::ssize(weights); ++j) {
    if (!sees(query, j)) continue;
    double score = capped_score(query, j);
    if (shape_.alibi) score -= slopes[query.head] * std::fabs(past_diagonal(query, j));
    if (shape_.bias) score += bias[query.row * total.keys + query.first_key + j];
    weights[j] = score;
  }
  const double largest = std::ranges::max(weights);
  for (double& weight : weights) weight = std::exp(weight - largest);
  const double sum = std::reduce(weights.begin(), weights.end(),
                                 shape_.sinks ? std::exp(sinks[query.head] - largest) : 0.0);
  lse[query.row] = largest + std::log(sum);
  for (int64_t j = 0; j < std::ssize(weights); ++j) {
    if (weights[j] == 0) continue;
    weights[j] /= sum;
    const double gain = kept(query, j) * (shape_.kv_type ? AttentionShape::kValueScale : 1);
    add_row(out, query.row, weights[j] * gain, v, query.key_row + j, shape_.dim_v);
  }
  return weights;
}

void WorkedAttention::differentiate(const Query& query, const Values& weights) {
  const double mean = dot(dout, query.row, out, query.row, shape_.dim_v);
  if (shape_.sinks) dsinks[query.head] -= std::exp(sinks[query.head] - lse[query.row]) * mean;
  for (int64_t j = 0; j < std::ssize(weights); ++j) {
    if (weights[j] == 0) continue;
    const int64_t key = query.key_row + j;
    const double factor = kept(query, j);
    const double tanh = shape_.softcap != 0 ? capped_score(query, j) / shape_.softcap : 0;
    const double dscore = weights[j] * (1 - tanh * tanh) *
                          (factor * dot(dout, query.row, v, key, shape_.dim_v) - mean) /
                          std::sqrt(shape_.dim);
    add_row(dq, query.row, dscore, k, key, shape_.dim);
    add_row(dk, key, dscore, q, query.row, shape_.dim);
    add_row(dv, key, weights[j] * factor, dout, query.row, shape_.dim_v);
  }
}

}  // namespace rocd::impl::known
