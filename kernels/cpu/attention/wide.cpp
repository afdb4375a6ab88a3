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

WideKernel::WideKernel(const rocd_attention_problem& problem, int64_t most_rows, Arena& arena)
    : scorer_(arena),
      queries_(Panels::take(arena, most_rows, problem.dim)),
      weighted_(Panels::take(arena, most_rows, problem.dim_v)),
      k_(take_buffer<float>(arena, kTileKeys, problem.dim)),
      v_(take_buffer<float>(arena, kTileKeys, problem.dim_v)),
      staging_(take_buffer<float>(arena, kPanelRows, problem.dim)),
      scores_{arena.take<float>(kTileKeys * kPanelRows), kPanelRows},
      reaches_(arena.take<Span>(ceil_div(most_rows, kPanelRows))),
      sights_(arena.take<Sight>(ceil_div(most_rows, kPanelRows))) {
  if (is_latent(problem)) v_ = k_;
}

void WideKernel::attend(const Head& head, Span rows, Span keys, const Partial& result) const {
  const rocd_attention_problem& p = head.problem();
  const int64_t panels = ceil_div(rows.size(), kPanelRows);
  std::fill_n(result.largest, round_up(rows.size(), kLanes), kNoMaximum);
  std::fill_n(result.sum, round_up(rows.size(), kLanes), 0.0f);
  std::fill_n(weighted_.data, panels * kPanelRows * p.dim_v, 0.0f);
  for (int64_t index = 0; index < panels; ++index) {
    const Span panel = rows.part(index, kPanelRows);
    head.load_queries(panel, staging_);
    queries_.load(index, staging_, panel.size());
    reaches_[index] = reach_of(head, panel, keys);
  }

  // Tiles start at multiples of their size, so a row's result does not depend on how rows are
  // shared out.
  for (int64_t first = round_down(keys.begin, kTileKeys); first < keys.end; first += kTileKeys) {
    SeenKeys tile(head, keys.within({first, first + kTileKeys}));
    for (int64_t index = 0; index < panels; ++index)
      sights_[index] = tile.look(rows.part(index, kPanelRows), reaches_[index]);
    if (tile.span().empty()) continue;
    tile.load(k_, v_);
    for (int64_t index = 0; index < panels; ++index) {
      const Span panel = rows.part(index, kPanelRows);
      const Span seen = sights_[index].keys;
      if (seen.empty()) continue;
      const int64_t skipped = seen.begin - tile.span().begin;
      scorer_.score(head, panel, sights_[index], k_.at(skipped, 0), queries_[index], scores_);
      for (int64_t r = 0; r < panel.size(); r += kLanes) {
        const Partial state = result.from(index * kPanelRows + r);
        const Floats decay = exponentiate(scores_.data + r, seen.size(), state.largest, state.sum);
        const Buffer<float> weighted = weighted_[index].at(0, r);
        for (int64_t d = 0, end = p.dim_v; d < end; ++d)
          store(load(weighted.row(d)) * decay, weighted.row(d));
        if (p.dropout != 0) drop({head, {panel.begin + r, panel.end}}, seen, scores_.data + r);
      }
      multiply(v_.at(skipped, 0).matrix().transposed(), scores_, weighted_[index], p.dim_v,
               panel.size(), seen.size(), Update::kAdd);
    }
  }

  for (int64_t index = 0; index < panels; ++index) {
    load_block(weighted_[index].matrix().transposed(), rows.part(index, kPanelRows).size(), p.dim_v,
               result.weighted.at(index * kPanelRows, 0));
  }
}

}  // namespace rocd::impl::cpu
