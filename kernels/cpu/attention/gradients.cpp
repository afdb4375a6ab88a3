#include "cpu/attention/gradients.hpp"

#include <cmath>

#include "cpu/attention/dropout.hpp"
#include "cpu/vector/exponential.hpp"

namespace rocd::impl::cpu {

GradientKernel::GradientKernel(const rocd_attention_problem& problem, Arena& arena)
    : scorer_(arena),
      queries_(take_buffer<float>(arena, kBlockRows, problem.dim)),
      dout_(take_buffer<float>(arena, kBlockRows, problem.dim_v)),
      query_panels_(Panels::take(arena, kBlockRows, problem.dim)),
      dout_panels_(Panels::take(arena, kBlockRows, problem.dim_v)),
      out_row_(arena.take<float>(problem.dim_v)),
      shifts_(arena.take<float>(kBlockRows)),
      factors_(arena.take<float>(kBlockRows)),
      mean_dweights_(arena.take<float>(kBlockRows)),
      k_(take_buffer<float>(arena, kTileKeys, problem.dim)),
      v_(take_buffer<float>(arena, kTileKeys, problem.dim_v)),
      weights_(take_buffer<float>(arena, kTileKeys, kBlockRows)),
      dscores_(take_buffer<float>(arena, kTileKeys, kBlockRows)),
      cap_slopes_{arena.take<float>(problem.softcap != 0 ? kTileKeys * kPanelRows : 0),
                  kPanelRows} {}

void GradientKernel::repeat_softmax(const Head& head, Span panel, float* largest,
                                    float* sum) const {
  std::fill_n(largest, kPanelRows, kNoMaximum);
  std::fill_n(sum, kPanelRows, 0.0f);
  head.load_queries(panel, queries_);
  query_panels_.load(0, queries_, panel.size());
  const Buffer<float> scores{weights_.data, kPanelRows};
  const Span keys = reach_of(head, panel, {0, head.keys()});
  for (int64_t first = round_down(keys.begin, kTileKeys); first < keys.end; first += kTileKeys) {
    SeenKeys tile(head, keys.within({first, first + kTileKeys}));
    const Sight sight = tile.look(panel, keys);
    if (sight.keys.empty()) continue;
    tile.load(k_, v_);
    scorer_.score(head, panel, sight, k_, query_panels_[0], scores);
    for (int64_t r = 0; r < panel.size(); r += kLanes)
      exponentiate(scores.data + r, sight.keys.size(), largest + r, sum + r);
  }
  for (int64_t r = 0; r < panel.size(); ++r)
    add_logit(head.sink(panel.begin + r), largest[r], sum[r]);
}

void GradientKernel::normalize(const Head& head, Span rows, Normalizer* normalizers) const {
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
float GradientKernel::mean_dweight(const Head& head, int64_t row, float* dout) const {
  const rocd_attention_problem& p = head.problem();
  load_row(head.row_of(p.dout, row), p.dim_v, dout);
  load_row(head.row_of(p.out, row), p.dim_v, out_row_);
  Floats products{};
  for (int64_t d = 0; d < p.dim_v; d += kLanes)
    products = mul_add(load(dout + d), load(out_row_ + d), products);
  return sum_of_lanes(products);
}

float GradientKernel::sink_term(const Head& head, int64_t row, Normalizer normalizer) const {
  if (normalizer.shift == kMasked) return 0;
  const float weight = std::exp(head.sink(row) - normalizer.shift) * normalizer.factor;
  return -weight * mean_dweight(head, row, dout_.data);
}

void GradientKernel::load_rows(const Head& head, Span block, const Normalizer* normalizers) const {
  const rocd_attention_problem& p = head.problem();
  head.load_queries(block, queries_);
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
    if (p.dropout != 0) scale_row(dout_.row(r), p.dim_v, head.dropout_gain());
  }
  for (int64_t panel = 0; panel * kPanelRows < block.size(); ++panel) {
    const int64_t count = block.part(panel, kPanelRows).size();
    query_panels_.load(panel, queries_.at(panel * kPanelRows, 0), count);
    dout_panels_.load(panel, dout_.at(panel * kPanelRows, 0), count);
  }
}

// Fills a panel's columns of weights_ and dscores_.
void GradientKernel::differentiate(const Head& head, Span block, int64_t panel, Span tile,
                                   const Sight& sight) const {
  const rocd_attention_problem& p = head.problem();
  const Span rows = block.part(panel, kPanelRows);
  const int64_t column = panel * kPanelRows;
  const Span keys = sight.keys;
  if (keys.size() != tile.size()) {
    clear_block(weights_.at(0, column), tile.size(), rows.size());
    clear_block(dscores_.at(0, column), tile.size(), rows.size());
  }
  if (keys.empty()) return;

  const int64_t skipped = keys.begin - tile.begin;
  const Buffer<float> weights = weights_.at(skipped, column);
  const Buffer<float> dscores = dscores_.at(skipped, column);
  scorer_.score(head, rows, sight, k_.at(skipped, 0), query_panels_[panel], weights, cap_slopes_);
  multiply(v_.at(skipped, 0).matrix(), dout_panels_[panel], dscores, keys.size(), rows.size(),
           p.dim_v, Update::kAssign);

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

void GradientKernel::accumulate(const Head& head, Span block, Span tile,
                                const Gradients& sums) const {
  const rocd_attention_problem& p = head.problem();
  // Where the mask's edge crosses, strips of each sum skip most of the zeros.
  const int64_t strip =
      head.sees_all(block, tile) ? std::max(kBlockRows, kTileKeys) : 4 * kTileRows;
  for (int64_t index = 0; index * strip < block.size(); ++index) {
    const Span rows = block.part(index, strip);
    const Span keys = tile.within(head.keys_seen_by_any(rows));
    if (keys.empty()) continue;
    const int64_t j = keys.begin - tile.begin;
    multiply(dscores_.at(j, index * strip).matrix().transposed(), k_.at(j, 0),
             sums.dq.at(rows.begin, 0), rows.size(), p.dim, keys.size(), Update::kAdd);
  }
  for (int64_t index = 0; index * strip < tile.size(); ++index) {
    const Span keys = tile.part(index, strip);
    const Span rows = block.within(head.rows_that_see_any(keys));
    const int64_t r = rows.begin - block.begin;
    multiply(dscores_.at(index * strip, r).matrix(), queries_.at(r, 0), sums.dk.at(keys.begin, 0),
             keys.size(), p.dim, rows.size(), Update::kAdd);
    multiply(weights_.at(index * strip, r).matrix(), dout_.at(r, 0), sums.dv.at(keys.begin, 0),
             keys.size(), p.dim_v, rows.size(), Update::kAdd);
  }
}

void GradientKernel::add(const Head& head, Span rows, Span keys, const Normalizer* normalizers,
                         const Gradients& sums) const {
  for (int64_t index = 0; index * kBlockRows < rows.size(); ++index) {
    const Span block = rows.part(index, kBlockRows);
    const Span seen = keys.within(head.keys_seen_by_any(block));
    if (seen.empty()) continue;
    const int64_t panels = ceil_div(block.size(), kPanelRows);
    Span reaches[kBlockRows / kPanelRows];
    for (int64_t panel = 0; panel < panels; ++panel)
      reaches[panel] = reach_of(head, block.part(panel, kPanelRows), seen);
    bool is_loaded = false;
    for (int64_t end = round_up(seen.end, kTileKeys); end > seen.begin; end -= kTileKeys) {
      SeenKeys tile(head, seen.within({end - kTileKeys, end}));
      Sight sights[kBlockRows / kPanelRows];
      for (int64_t panel = 0; panel < panels; ++panel)
        sights[panel] = tile.look(block.part(panel, kPanelRows), reaches[panel]);
      if (tile.span().empty()) continue;
      if (!std::exchange(is_loaded, true)) load_rows(head, block, normalizers);
      tile.load(k_, v_);
      for (int64_t panel = 0; panel < panels; ++panel)
        differentiate(head, block, panel, tile.span(), sights[panel]);
      accumulate(head, block, tile.span(), sums);
    }
  }
}

}  // namespace rocd::impl::cpu
