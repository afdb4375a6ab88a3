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
      bias_(arena.take<float>(CacheReader::kTileKeys)),
      k_(problem.k, problem.dim, arena),
      v_(problem.v, problem.dim_v, arena) {}

void NarrowKernel::score(const Head& head, Span rows, Span keys) const {
  const rocd_attention_problem& p = head.problem();
  k_.score(queries_, scores_, rows.size());
  apply_softcap(p.softcap, scores_, rows.size(), keys.size());
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* scores = scores_.row(row - rows.begin);
    if (p.bias.data) {
      head.load_bias({row, row + 1}, keys, {bias_, 0});
      add_row(bias_, keys.size(), scores);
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
  head.load_queries(rows, queries_);
  std::fill_n(result.largest, rows.size(), kNoMaximum);
  std::fill_n(result.sum, rows.size(), 0.0f);
  clear_block(result.weighted, rows.size(), p.dim_v);
  const auto tile_at = [&](int64_t index) { return keys.part(index, CacheReader::kTileKeys); };
  for (CacheReader* reader : {&k_, &v_}) reader->announce(head, tile_at(0));
  for (int64_t index = 0; !tile_at(index).empty(); ++index) {
    const Span tile = tile_at(index);
    for (CacheReader* reader : {&k_, &v_}) {
      reader->advance(head);
      reader->announce(head, tile_at(index + 1));
    }
    score(head, rows, tile);
    for (int64_t r = 0; r < rows.size(); ++r) {
      exponentiate(scores_.row(r), tile.size(), result.from(r), p.dim_v);
      if (p.dropout != 0) drop(head, rows.begin + r, tile, scores_.row(r));
    }
    v_.combine(scores_, result.weighted, rows.size());
  }
}

}  // namespace rocd::impl::cpu
