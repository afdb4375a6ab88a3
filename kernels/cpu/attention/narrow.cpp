#include "cpu/attention/dropout.hpp"
#include "cpu/attention/kernels.hpp"
#include "cpu/attention/softcap.hpp"

namespace rocd::impl::cpu {
namespace {

// Replaces one row's scores by their terms in the softmax, and brings its Partial up to date.
void exponentiate(float* scores, int64_t keys, const Partial& row, int64_t dim_v) {
  Floats maxima = splat(*row.largest);
  for (int64_t j = 0; j < keys; j += kLanes) maxima = max(maxima, load(scores + j));
  const float largest = max_of_lanes(maxima);
  Floats sums{};
  for (int64_t j = 0; j < keys; j += kLanes) {
    const Floats terms = exp_nonpositive(load(scores + j) - largest);
    store(terms, scores + j);
    sums += terms;
  }
  const float decay = exp_nonpositive(splat(*row.largest - largest))[0];
  scale_row(row.weighted.data, dim_v, decay);
  *row.sum = *row.sum * decay + sum_of_lanes(sums);
  *row.largest = largest;
}

void drop(const Head& head, int64_t row, Span keys, float* terms) {
  const DropoutLanes lanes(head, {row, row + 1});
  Words numbers = std::bit_cast<Words>(lane_numbers()) + static_cast<uint32_t>(keys.begin);
  for (int64_t j = 0; j < keys.size(); j += kLanes, numbers += kLanes)
    store(lanes.apply(numbers, load(terms + j)), terms + j);
}

}  // namespace

NarrowKernel::NarrowKernel(const rocd_attention_problem& problem, Arena& arena)
    : queries_(take_buffer<float>(arena, kMostRows, problem.dim)),
      scores_(take_buffer<float>(arena, kMostRows, CacheReader::kTileKeys)),
      addends_(arena.take<float>(CacheReader::kTileKeys)),
      k_(problem.k, problem.kv_type, problem.dim, arena),
      v_(problem.v, problem.kv_type, problem.dim_v, arena) {}

Sight NarrowKernel::seek(const Head& head, Span rows, Span& keys) {
  while (!keys.empty()) {
    const Span reach = keys.part(0, CacheReader::kTileKeys);
    SeenKeys tile(head, reach);
    keys.begin += CacheReader::kTileKeys;
    const Sight sight = tile.look(rows, reach);
    if (sight.keys.empty()) continue;
    for (CacheReader* reader : {&k_, &v_}) reader->announce(head, tile);
    return sight;
  }
  return {{0, 0}};
}

void NarrowKernel::score(const Head& head, Span rows, const Sight& sight) const {
  const rocd_attention_problem& p = head.problem();
  const Span keys = sight.keys;
  k_.score(queries_, scores_, rows.size());
  apply_softcap(p.softcap, scores_, rows.size(), keys.size());
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* scores = scores_.row(row - rows.begin);
    if (head.has_addends(sight)) {
      head.load_addends({row, row + 1}, sight, {addends_, 0});
      apply_addends(addends_, keys.size(), scores);
    }
    const Span seen = head.keys_seen_by(row);
    const auto at = [&](int64_t key) {
      return scores + (std::clamp(key, keys.begin, keys.end) - keys.begin);
    };
    std::fill(scores, at(seen.begin), kMasked);
    std::fill(at(seen.end), scores + round_up(keys.size(), kLanes), kMasked);
  }
}

void NarrowKernel::attend(const Head& head, Span rows, Span keys, const Partial& result) {
  const rocd_attention_problem& p = head.problem();
  std::fill_n(result.largest, rows.size(), kNoMaximum);
  std::fill_n(result.sum, rows.size(), 0.0f);
  clear_block(result.weighted, rows.size(), p.dim_v);
  keys = reach_of(head, rows, keys);
  Sight next = seek(head, rows, keys);
  if (!next.keys.empty()) head.load_queries(rows, p.scale, queries_);
  while (!next.keys.empty()) {
    for (CacheReader* reader : {&k_, &v_}) reader->advance(head);
    const Sight sight = std::exchange(next, seek(head, rows, keys));
    const Span tile = sight.keys;
    score(head, rows, sight);
    for (int64_t r = 0; r < rows.size(); ++r) {
      exponentiate(scores_.row(r), tile.size(), result.from(r), p.dim_v);
      if (p.dropout != 0) drop(head, rows.begin + r, tile, scores_.row(r));
    }
    v_.combine(scores_, result.weighted, rows.size());
  }
}

}  // namespace rocd::impl::cpu
