#include "cpu/attention/kernels.hpp"
#include "cpu/attention/softcap.hpp"
#include "cpu/core/tile.hpp"

namespace rocd::impl::cpu {
namespace {

constexpr int64_t kPanelRows = kPanelWidth<float>;
constexpr int64_t kTileKeys = 96;

}  // namespace

// As many rows as a register tile has lanes.
struct WideKernel::Panel {
  Span rows;
  Buffer<float> queries;   // (dim, rows)
  Buffer<float> weighted;  // (dim_v, rows)
  Partial result;
};

WideKernel::WideKernel(const rocd_attention_problem& problem, int64_t most_rows, Arena& arena)
    : queries_(arena.take<float>(most_rows * problem.dim)),
      weighted_(arena.take<float>(most_rows * problem.dim_v)),
      k_(take_buffer<float>(arena, kTileKeys, problem.dim)),
      v_(take_buffer<float>(arena, kTileKeys, problem.dim_v)),
      staging_(take_buffer<float>(arena, kPanelRows, std::max(problem.dim, kTileKeys))),
      scores_{arena.take<float>(kTileKeys * kPanelRows), kPanelRows},
      bias_{arena.take<float>(kTileKeys * kPanelRows), kPanelRows} {}

WideKernel::Panel WideKernel::panel_at(const Head& head, Span rows, int64_t index,
                                       const Partial& result) const {
  const int64_t first = index * kPanelRows;
  return {rows.part(index, kPanelRows),
          {queries_ + first * head.problem().dim, kPanelRows},
          {weighted_ + first * head.problem().dim_v, kPanelRows},
          result.from(first)};
}

void WideKernel::add_bias(const Head& head, const Panel& panel, Span keys) const {
  head.load_bias(panel.rows, keys, staging_);
  load_block(staging_.matrix().transposed(), keys.size(), panel.rows.size(), bias_);
  for (int64_t j = 0; j < keys.size(); ++j) {
    for (int64_t r = 0; r < panel.rows.size(); r += kLanes) {
      store(load(scores_.row(j) + r) + load(bias_.row(j) + r), scores_.row(j) + r);
    }
  }
}

void WideKernel::mask(const Head& head, const Panel& panel, Span keys) const {
  const auto local = [&](int64_t key) {
    return static_cast<int32_t>(std::clamp(key, keys.begin, keys.end) - keys.begin);
  };
  int32_t begins[kPanelRows] = {};
  int32_t ends[kPanelRows] = {};
  for (int64_t r = 0; r < panel.rows.size(); ++r) {
    const Span seen = head.keys_seen_by(panel.rows.begin + r);
    begins[r] = local(seen.begin);
    ends[r] = local(seen.end);
  }
  for (int64_t r = 0; r < panel.rows.size(); r += kLanes) {
    const Ints begin = load(begins + r);
    const Ints end = load(ends + r);
    for (int32_t j = 0; j < keys.size(); ++j) {
      float* scores = scores_.row(j) + r;
      store(((begin <= j) & (end > j)) ? load(scores) : splat(kMasked), scores);
    }
  }
}

void WideKernel::score(const Head& head, const Panel& panel, Span keys, Buffer<float> k) const {
  const rocd_attention_problem& p = head.problem();
  multiply(k.matrix(), panel.queries, scores_, keys.size(), panel.rows.size(), p.dim,
           Update::kAssign);
  apply_softcap(p.softcap, scores_, keys.size(), panel.rows.size());
  if (p.bias.data) add_bias(head, panel, keys);
  const Span seen_by_all =
      head.keys_seen_by(panel.rows.begin).within(head.keys_seen_by(panel.rows.end - 1));
  if (keys.within(seen_by_all).size() != keys.size()) mask(head, panel, keys);
}

// Replaces the scores by their terms in the softmax, and brings the panel's state up to date.
void WideKernel::exponentiate(const Panel& panel, int64_t keys, int64_t dim_v) const {
  for (int64_t r = 0; r < panel.rows.size(); r += kLanes) {
    float* const scores = scores_.data + r;
    const auto score_at = [&](int64_t j) { return load(scores + j * kPanelRows); };
    const Floats before = load(panel.result.largest + r);
    Floats largest = before;
    int64_t j = 0;
    for (; j + 4 <= keys; j += 4) {
      largest = max(largest,
                    max(max(score_at(j), score_at(j + 1)), max(score_at(j + 2), score_at(j + 3))));
    }
    for (; j < keys; ++j) largest = max(largest, score_at(j));

    Floats sum{};
    for (j = 0; j < keys; ++j) {
      const Floats terms = exp_nonpositive(score_at(j) - largest);
      store(terms, scores + j * kPanelRows);
      sum += terms;
    }
    const Floats decay = exp_nonpositive(before - largest);
    store(largest, panel.result.largest + r);
    store(mul_add(load(panel.result.sum + r), decay, sum), panel.result.sum + r);
    float* const weighted = panel.weighted.data + r;
    for (int64_t d = 0; d < dim_v; ++d)
      store(load(weighted + d * kPanelRows) * decay, weighted + d * kPanelRows);
  }
}

void WideKernel::attend(const Head& head, Span rows, Span keys, const Partial& result) const {
  const rocd_attention_problem& p = head.problem();
  const int64_t panels = ceil_div(rows.size(), kPanelRows);
  std::fill_n(result.largest, round_up(rows.size(), kLanes), kNoMaximum);
  std::fill_n(result.sum, round_up(rows.size(), kLanes), 0.0f);
  std::fill_n(weighted_, panels * kPanelRows * p.dim_v, 0.0f);
  for (int64_t index = 0; index < panels; ++index) {
    const Panel panel = panel_at(head, rows, index, result);
    head.load_queries(panel.rows, staging_);
    load_block(staging_.matrix().transposed(), p.dim, panel.rows.size(), panel.queries);
  }

  // Tiles start at multiples of their size, so a row's result does not depend on how rows are
  // shared out.
  for (int64_t first = round_down(keys.begin, kTileKeys); first < keys.end; first += kTileKeys) {
    const Span tile = keys.within({first, first + kTileKeys});
    head.for_each_run(p.k, tile, [&](const Stream& k, int64_t offset, int64_t count) {
      load_block(k.matrix, count, p.dim, k_.at(offset, 0));
    });
    head.for_each_run(p.v, tile, [&](const Stream& v, int64_t offset, int64_t count) {
      load_block(v.matrix, count, p.dim_v, v_.at(offset, 0));
    });
    for (int64_t index = 0; index < panels; ++index) {
      const Panel panel = panel_at(head, rows, index, result);
      const Span seen = tile.within(head.keys_seen_by_any(panel.rows));
      if (seen.empty()) continue;
      const int64_t skipped = seen.begin - tile.begin;
      score(head, panel, seen, k_.at(skipped, 0));
      exponentiate(panel, seen.size(), p.dim_v);
      multiply(v_.at(skipped, 0).matrix().transposed(), scores_, panel.weighted, p.dim_v,
               panel.rows.size(), seen.size(), Update::kAdd);
    }
  }

  for (int64_t index = 0; index < panels; ++index) {
    const Panel panel = panel_at(head, rows, index, result);
    load_block(panel.weighted.matrix().transposed(), panel.rows.size(), p.dim_v,
               panel.result.weighted);
  }
}

}  // namespace rocd::impl::cpu
