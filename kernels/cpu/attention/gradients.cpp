#include "cpu/attention/gradients.hpp"

#include <cmath>

#include "cpu/attention/dropout.hpp"
#include "cpu/vector/exponential.hpp"

namespace rocd::impl::cpu {

template <class Element>
GradientKernel<Element>::GradientKernel(const rocd_attention_problem& problem, Arena& arena)
    : scorer_(arena),
      queries_(take_buffer<float>(arena, kBlockRows, problem.dim)),
      dout_(take_buffer<float>(arena, kBlockRows, problem.dim_v)),
      query_panels_(arena, kBlockRows, problem.dim),
      dout_panels_(arena, kBlockRows, problem.dim_v),
      out_row_(arena.take<float>(problem.dim_v)),
      shifts_(arena.take<float>(kBlockRows)),
      factors_(arena.take<float>(kBlockRows)),
      mean_dweights_(arena.take<float>(kBlockRows)),
      k_(take_buffer<float>(arena, kTileKeys, problem.dim)),
      v_(take_buffer<float>(arena, kTileKeys, problem.dim_v)),
      weights_(take_buffer<float>(arena, kTileKeys, kBlockRows)),
      dscores_(take_buffer<float>(arena, kTileKeys, kBlockRows)),
      cap_slopes_{arena.take<float>(problem.softcap != 0 ? kTileKeys * kPanelRows : 0), kPanelRows},
      queries_maker_(arena, kBlockRows, problem.dim),
      dout_maker_(arena, kBlockRows, problem.dim_v),
      k_for_dq_(arena, kTileKeys, problem.dim),
      dscores_for_dq_(arena, kTileKeys, kBlockRows),
      k_maker_(arena, kTileKeys, problem.dim),
      v_maker_(arena, kTileKeys, problem.dim_v),
      weights_maker_(arena, kTileKeys, kBlockRows),
      dscores_for_dk_(arena, kTileKeys, kBlockRows) {}

template <class Element>
auto GradientKernel<Element>::load_keys(const Head& head, const SeenKeys& keys) const -> Tile {
  keys.load(k_, v_);
  const Span all{0, keys.span().size()};
  return {keys.span(), k_maker_.make(k_, all, head.problem().dim),
          v_maker_.make(v_, all, head.problem().dim_v)};
}

template <class Element>
void GradientKernel<Element>::repeat_softmax(const Head& head, Span panel, float* largest,
                                             float* sum) const {
  std::fill_n(largest, kPanelRows, kNoMaximum);
  std::fill_n(sum, kPanelRows, 0.0f);
  const Factor<Element> scale(head.problem().scale);
  head.load_queries(panel, scale.of_values, queries_);
  query_panels_.load(0, queries_, panel.size(), scale.gain);
  const Buffer<float> scores{weights_.data, kPanelRows};
  const Span keys = reach_of(head, panel, {0, head.keys()});
  for (int64_t first = round_down(keys.begin, kTileKeys); first < keys.end; first += kTileKeys) {
    SeenKeys tile(head, keys.within({first, first + kTileKeys}));
    const Sight sight = tile.look(panel, keys);
    if (sight.keys.empty()) continue;
    scorer_.score(head, panel, sight, load_keys(head, tile).k, sight.keys.begin, query_panels_[0],
                  scores);
    for (int64_t r = 0; r < panel.size(); r += kLanes)
      exponentiate(scores.data + r, sight.keys.size(), largest + r, sum + r);
  }
  for (int64_t r = 0; r < panel.size(); ++r)
    add_logit(head.sink(panel.begin + r), largest[r], sum[r]);
}

template <class Element>
void GradientKernel<Element>::normalize(const Head& head, Span rows,
                                        Normalizer* normalizers) const {
  // Beyond this, the rounding of lse and of forward's scores would show in exp(score - lse).
  constexpr float kLargestUsableLse = 128;
  for (int64_t index = 0; index * kPanelRows < rows.size(); ++index) {
    const Span panel = rows.part(index, kPanelRows);
    float largest[kPanelRows], sum[kPanelRows];
    bool repeated = false;
    for (int64_t r = 0; r < panel.size(); ++r) {
      const float lse = head.lse(panel.begin + r);
      normalizers[panel.begin + r] = {lse, 1};
      if (!std::isfinite(lse) || std::abs(lse) <= kLargestUsableLse) continue;
      if (!std::exchange(repeated, true)) repeat_softmax(head, panel, largest, sum);
      normalizers[panel.begin + r] = {largest[r], sum[r] == 0 ? 0 : 1 / sum[r]};
    }
  }
}

// Leaves the row of dout in `dout`.
template <class Element>
float GradientKernel<Element>::mean_dweight(const Head& head, int64_t row, float* dout) const {
  const rocd_attention_problem& p = head.problem();
  load_row(head.row_of(p.dout, row), p.dim_v, dout);
  load_row(head.row_of(p.out, row), p.dim_v, out_row_);
  Floats products{};
  for (int64_t d = 0; d < p.dim_v; d += kLanes)
    products = mul_add(load(dout + d), load(out_row_ + d), products);
  return sum_of_lanes(products);
}

template <class Element>
float GradientKernel<Element>::sink_term(const Head& head, int64_t row,
                                         Normalizer normalizer) const {
  if (normalizer.shift == kMasked) return 0;
  const float weight = std::exp(head.sink(row) - normalizer.shift) * normalizer.factor;
  return -weight * mean_dweight(head, row, dout_.data);
}

template <class Element>
auto GradientKernel<Element>::load_rows(const Head& head, Span block,
                                        const Normalizer* normalizers) const -> Block {
  const rocd_attention_problem& p = head.problem();
  const Factor<Element> scale(p.scale), kept(head.dropout_gain());
  head.load_queries(block, scale.of_values, queries_);
  // A shift of +inf gives weights of 0, to spare lanes and to rows that see no key.
  std::fill_n(shifts_, kBlockRows, -kMasked);
  std::fill_n(factors_, kBlockRows, 0.0f);
  std::fill_n(mean_dweights_, kBlockRows, 0.0f);
  for (int64_t r = 0; r < block.size(); ++r) {
    const int64_t row = block.begin + r;
    if (normalizers[row].shift == kMasked) {
      clear_block(queries_.at(r, 0), 1, p.dim);
      clear_block(dout_.at(r, 0), 1, p.dim_v);
      continue;
    }
    shifts_[r] = normalizers[row].shift;
    factors_[r] = normalizers[row].factor;
    mean_dweights_[r] = mean_dweight(head, row, dout_.row(r));
    if (kept.of_values != 1) scale_row(dout_.row(r), p.dim_v, kept.of_values);
  }
  for (int64_t panel = 0; panel * kPanelRows < block.size(); ++panel) {
    const int64_t count = block.part(panel, kPanelRows).size();
    query_panels_.load(panel, queries_.at(panel * kPanelRows, 0), count, scale.gain);
    dout_panels_.load(panel, dout_.at(panel * kPanelRows, 0), count, kept.gain);
  }
  const Span all{0, block.size()};
  return {block, queries_maker_.make(queries_, all, p.dim, {}, scale.gain),
          dout_maker_.make(dout_, all, p.dim_v, {}, kept.gain)};
}

// Fills a panel's columns of weights_ and dscores_.
template <class Element>
void GradientKernel<Element>::differentiate(const Head& head, Span block, int64_t panel,
                                            const Tile& tile, const Sight& sight) const {
  const rocd_attention_problem& p = head.problem();
  const Span rows = block.part(panel, kPanelRows);
  const int64_t column = panel * kPanelRows;
  const Span keys = sight.keys;
  if (keys.size() != tile.keys.size()) {
    clear_block(weights_.at(0, column), tile.keys.size(), rows.size());
    clear_block(dscores_.at(0, column), tile.keys.size(), rows.size());
  }
  if (keys.empty()) return;

  const int64_t skipped = keys.begin - tile.keys.begin;
  const Buffer<float> weights = weights_.at(skipped, column);
  const Buffer<float> dscores = dscores_.at(skipped, column);
  scorer_.score(head, rows, sight, tile.k, tile.keys.begin, query_panels_[panel], weights,
                cap_slopes_);
  multiply(tile.v, dout_panels_[panel], dscores, keys.less(tile.keys.begin), rows.size(),
           {0, p.dim_v}, Update::kAssign);

  for (int64_t r = 0; r < rows.size(); r += kLanes) {
    const Floats shift = load(shifts_ + column + r);
    const Floats factor = load(factors_ + column + r);
    const Floats mean = load(mean_dweights_ + column + r);
    const auto sweep = [&](auto drop) {
      for (int64_t j = 0; j < keys.size(); ++j) {
        const Floats weight = exp_nonpositive(load(weights.row(j) + r) - shift) * factor;
        const Floats dweight = drop(keys.begin + j, load(dscores.row(j) + r));
        store(drop(keys.begin + j, weight), weights.row(j) + r);
        // Not a plain product: v may hold anything at a masked key.
        store(weight == 0.0f ? Floats{} : weight * (dweight - mean), dscores.row(j) + r);
      }
    };
    if (p.dropout == 0) {
      sweep([](int64_t, Floats values) { return values; });
    } else {
      const DropoutLanes lanes(head, {rows.begin + r, rows.end});
      sweep([&](int64_t key, Floats values) { return lanes.apply(key, values); });
    }
    for (int64_t j = 0; p.softcap != 0 && j < keys.size(); ++j) {
      const Floats dscore = load(dscores.row(j) + r);
      store(dscore == 0.0f ? dscore : dscore * load(cap_slopes_.row(j) + r), dscores.row(j) + r);
    }
  }
}

template <class Element>
void GradientKernel<Element>::accumulate(const Head& head, const Block& block, const Tile& tile,
                                         const Gradients& sums) const {
  const rocd_attention_problem& p = head.problem();
  const Span all{0, tile.keys.size()};
  const int64_t width = block.rows.size();
  const int least = block.dout.least + tile.v.least + kWeightExponent;
  // Where the mask's edge crosses, strips of each sum skip most of the zeros.
  const int64_t strip =
      head.sees_all(block.rows, tile.keys) ? std::max(kBlockRows, kTileKeys) : 4 * kTileRows;

  const auto k = k_for_dq_.make(k_, all, p.dim, tile.k.least);
  const auto by_row = dscores_for_dq_.make(dscores_, all, width, least);
  for (int64_t index = 0; index * strip < width; ++index) {
    const Span rows = block.rows.part(index, strip);
    const Span keys = tile.keys.within(head.keys_seen_by_any(rows));
    if (keys.empty()) continue;
    multiply(by_row, k, sums.dq.at(rows.begin, 0), rows.less(block.rows.begin), p.dim,
             keys.less(tile.keys.begin), Update::kAdd);
  }

  const auto add_to = [&](Buffer<float> sum, const auto& by_key, const auto& right, int64_t dim) {
    for (int64_t index = 0; index * strip < all.size(); ++index) {
      const Span keys = tile.keys.part(index, strip);
      const Span rows = block.rows.within(head.rows_that_see_any(keys));
      if (rows.empty()) continue;
      multiply(by_key, right, sum.at(keys.begin, 0), keys.less(tile.keys.begin), dim,
               rows.less(block.rows.begin), Update::kAdd);
    }
  };
  add_to(sums.dk, dscores_for_dk_.make(dscores_, all, width, least), block.queries, p.dim);
  add_to(sums.dv, weights_maker_.make(weights_, all, width, kWeightExponent), block.dout, p.dim_v);
}

template <class Element>
void GradientKernel<Element>::add(const Head& head, Span rows, Span keys,
                                  const Normalizer* normalizers, const Gradients& sums) const {
  for (int64_t index = 0; index * kBlockRows < rows.size(); ++index) {
    const Span block = rows.part(index, kBlockRows);
    const Span seen = keys.within(head.keys_seen_by_any(block));
    if (seen.empty()) continue;
    const int64_t panels = ceil_div(block.size(), kPanelRows);
    Span reaches[kBlockRows / kPanelRows];
    for (int64_t panel = 0; panel < panels; ++panel)
      reaches[panel] = reach_of(head, block.part(panel, kPanelRows), seen);
    std::optional<Block> loaded;
    for (int64_t end = round_up(seen.end, kTileKeys); end > seen.begin; end -= kTileKeys) {
      SeenKeys tile(head, seen.within({end - kTileKeys, end}));
      Sight sights[kBlockRows / kPanelRows];
      for (int64_t panel = 0; panel < panels; ++panel)
        sights[panel] = tile.look(block.part(panel, kPanelRows), reaches[panel]);
      if (tile.span().empty()) continue;
      if (!loaded) loaded = load_rows(head, block, normalizers);
      const Tile operands = load_keys(head, tile);
      for (int64_t panel = 0; panel < panels; ++panel)
        differentiate(head, block, panel, operands, sights[panel]);
      accumulate(head, *loaded, operands, sums);
    }
  }
}

template class GradientKernel<float>;
#if ROCD_HAS_PAIRS
template class GradientKernel<Pair>;
#endif

}  // namespace rocd::impl::cpu
