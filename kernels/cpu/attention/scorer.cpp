#include "cpu/attention/scorer.hpp"

#include "cpu/attention/softcap.hpp"

namespace rocd::impl::cpu {
namespace {

void mask(const Head& head, Span rows, Span keys, Buffer<float> scores) {
  const auto local = [&](int64_t key) {
    return static_cast<int32_t>(std::clamp(key, keys.begin, keys.end) - keys.begin);
  };
  int32_t begins[kPanelRows] = {};
  int32_t ends[kPanelRows] = {};
  for (int64_t r = 0; r < rows.size(); ++r) {
    const Span seen = head.keys_seen_by(rows.begin + r);
    begins[r] = local(seen.begin);
    ends[r] = local(seen.end);
  }
  for (int64_t r = 0; r < rows.size(); r += kLanes) {
    const Ints begin = load(begins + r);
    const Ints end = load(ends + r);
    for (int32_t j = 0; j < keys.size(); ++j) {
      float* lanes = scores.row(j) + r;
      store(((begin <= j) & (end > j)) ? load(lanes) : splat(kMasked), lanes);
    }
  }
}

}  // namespace

Floats exponentiate(float* scores, int64_t keys, float* maxima, float* sums) {
  const auto score_at = [&](int64_t j) { return load(scores + j * kPanelRows); };
  const Floats before = load(maxima);
  Floats largest = before;
  int64_t j = 0;
  for (; j + 4 <= keys; j += 4) {
    largest =
        max(largest, max(max(score_at(j), score_at(j + 1)), max(score_at(j + 2), score_at(j + 3))));
  }
  for (; j < keys; ++j) largest = max(largest, score_at(j));

  Floats sum{};
  for (j = 0; j < keys; ++j) {
    const Floats terms = exp_nonpositive(score_at(j) - largest);
    store(terms, scores + j * kPanelRows);
    sum += terms;
  }
  const Floats decay = exp_nonpositive(before - largest);
  store(largest, maxima);
  store(mul_add(load(sums), decay, sum), sums);
  return decay;
}

Scorer::Scorer(Arena& arena)
    : addends_by_row_(take_buffer<float>(arena, kPanelRows, kTileKeys)),
      addends_{arena.take<float>(kTileKeys * kPanelRows), kPanelRows} {}

void Scorer::adjust(const Head& head, Span rows, const Sight& sight, Buffer<float> scores,
                    Buffer<float> cap_slopes) const {
  const rocd_attention_problem& p = head.problem();
  const Span keys = sight.keys;
  apply_softcap(p.softcap, scores, keys.size(), rows.size(), cap_slopes);
  if (head.has_addends(sight)) {
    head.load_addends(rows, sight, addends_by_row_);
    load_block(addends_by_row_.matrix().transposed(), keys.size(), rows.size(), addends_);
    for (int64_t j = 0; j < keys.size(); ++j)
      apply_addends(addends_.row(j), rows.size(), scores.row(j));
  }
  if (!head.sees_all(rows, keys)) mask(head, rows, keys, scores);
}

}  // namespace rocd::impl::cpu
