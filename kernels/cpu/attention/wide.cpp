#include "common/latent.hpp"
#include "cpu/attention/dropout.hpp"
#include "cpu/attention/kernels.hpp"

namespace rocd::impl::cpu {
namespace {

void drop(const DropoutLanes& lanes, Span keys, float* terms) {
  for (int64_t key = keys.begin; key < keys.end; ++key, terms += kPanelRows)
    store(lanes.apply(key, load(terms)), terms);
}

}  // namespace

template <class Element>
WideKernel<Element>::WideKernel(const rocd_attention_problem& problem, int64_t most_rows,
                                Arena& arena)
    : scorer_(arena),
      queries_(arena, most_rows, problem.dim),
      weighted_(Panels::take(arena, most_rows, problem.dim_v)),
      k_(take_buffer<float>(arena, kTileKeys, problem.dim)),
      v_(take_buffer<float>(arena, kTileKeys, problem.dim_v)),
      staging_(take_buffer<float>(arena, kPanelRows, problem.dim)),
      k_maker_(arena, kTileKeys, problem.dim),
      v_maker_(arena, kTileKeys, problem.dim_v),
      terms_maker_(arena, kTileKeys, kPanelRows),
      scores_{arena.take<float>(kTileKeys * kPanelRows), kPanelRows},
      reaches_(arena.take<Span>(ceil_div(most_rows, kPanelRows))),
      sights_(arena.take<Sight>(ceil_div(most_rows, kPanelRows))) {
  if (is_latent(problem)) v_ = k_;
}

template <class Element>
void WideKernel<Element>::attend(const Head& head, Span rows, Span keys,
                                 const Partial& result) const {
  const rocd_attention_problem& p = head.problem();
  const int64_t panels = ceil_div(rows.size(), kPanelRows);
  std::fill_n(result.largest, round_up(rows.size(), kLanes), kNoMaximum);
  std::fill_n(result.sum, round_up(rows.size(), kLanes), 0.0f);
  std::fill_n(weighted_.data, panels * kPanelRows * p.dim_v, 0.0f);
  for (int64_t index = 0; index < panels; ++index) {
    const Span panel = rows.part(index, kPanelRows);
    const Factor<Element> scale(p.scale);
    head.load_queries(panel, scale.of_values, staging_);
    queries_.load(index, staging_, panel.size(), scale.gain);
    reaches_[index] = reach_of(head, panel, keys);
  }

  // Tiles start at multiples of their size, so a row's result does not depend on how rows are
  // shared out.
  for (int64_t first = round_down(keys.begin, kTileKeys); first < keys.end; first += kTileKeys) {
    SeenKeys tile(head, keys.within({first, first + kTileKeys}));
    for (int64_t index = 0; index < panels; ++index)
      sights_[index] = tile.look(rows.part(index, kPanelRows), reaches_[index]);
    if (tile.span().empty()) continue;
    const Span loaded = tile.span().less(first);
    tile.load(k_.at(loaded.begin, 0), v_.at(loaded.begin, 0));
    const auto k = k_maker_.make(k_, loaded, p.dim);
    const auto v = v_maker_.make(v_, loaded, p.dim_v);
    for (int64_t index = 0; index < panels; ++index) {
      const Span panel = rows.part(index, kPanelRows);
      const Span seen = sights_[index].keys;
      if (seen.empty()) continue;
      const Buffer<float> scores = scores_.at(seen.begin - first, 0);
      scorer_.score(head, panel, sights_[index], k, first, queries_[index], scores);
      for (int64_t r = 0; r < panel.size(); r += kLanes) {
        const Partial state = result.from(index * kPanelRows + r);
        const Floats decay = exponentiate(scores.data + r, seen.size(), state.largest, state.sum);
        const Buffer<float> weighted = weighted_[index].at(0, r);
        for (int64_t d = 0, end = p.dim_v; d < end; ++d)
          store(load(weighted.row(d)) * decay, weighted.row(d));
        if (p.dropout != 0) drop({head, {panel.begin + r, panel.end}}, seen, scores.data + r);
      }
      Span paired = seen.less(first);
      if constexpr (kIsPair<Element>) {
        // The other key of such a pair is loaded only if some panel of this block sees it, so a NaN
        // there would reach these rows with some numbers of threads and not with others.
        const auto add_alone = [&](int64_t key) {
          multiply(v_.at(key, 0).matrix().transposed(), scores_.at(key, 0), weighted_[index],
                   p.dim_v, panel.size(), 1, Update::kAdd);
        };
        if (paired.begin % 2 != 0) add_alone(paired.begin++);
        if (paired.end % 2 != 0) add_alone(--paired.end);
      }
      const auto terms = terms_maker_.make(scores_, paired, panel.size(), kWeightExponent);
      multiply(v, terms, weighted_[index], {0, p.dim_v}, panel.size(), paired, Update::kAdd);
    }
  }

  for (int64_t index = 0; index < panels; ++index) {
    load_block(weighted_[index].matrix().transposed(), rows.part(index, kPanelRows).size(), p.dim_v,
               result.weighted.at(index * kPanelRows, 0));
  }
}

template class WideKernel<float>;
#if ROCD_HAS_PAIRS
template class WideKernel<Pair>;
#endif

}  // namespace rocd::impl::cpu
