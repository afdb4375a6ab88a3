// Shares attention forward out. A head with many rows is cut by rows. One with few is cut by keys,
// and its parts are merged afterwards. Sequences of one batch may differ in this.
#include <cmath>
#include <iterator>

#include "cpu/attention/kernels.hpp"
#include "cpu/operations.hpp"

namespace rocd::impl::cpu {
namespace {

// Blocks of rows are multiples of this, and a head with no more is cut by keys.
constexpr int64_t kRowUnit = 64;
constexpr int64_t kKeyUnit = 512;
// Cutting by keys changes the rounding, so it aims at a fixed count and not at the number of
// threads.
constexpr int64_t kWantedItems = 64;
// For larger hosts, longer contexts are cut further: into parts that hide the cost of their start,
// until the parts have this many rows in all.
constexpr int64_t kLongPartKeys = 2 * kKeyUnit, kMostPartRows = kWantedItems * kRowUnit;

// A block's queries and sums stay in the second-level cache while k and v pass through once. That
// cache ranges from 256 KB to 2 MB a core. The choice does not change the bits.
struct Blocking {
  const char* name;
  int64_t cached_floats, most_rows;
};
constexpr Blocking kBlockings[] = {
    {nullptr, 65536, 256}, {"small-blocks", 32768, 128}, {"large-blocks", 196608, 768}};

const Blocking& blocking_of(int32_t variant) {
  return kBlockings[variant > 0 && variant < std::ssize(kBlockings) ? variant : 0];
}

struct Plan {
  int64_t heads;  // Of k, across sequences.
  int64_t most_rows;
  int64_t workers;
  int64_t block_rows;
  int64_t splits;
  // Heads in one item. A page's heads are neighbours in memory, so a core that takes them in turn
  // finds their page table entries in its cache.
  int64_t bundle = 1;
  int64_t split_rows;  // Kept for each part of a head that is cut by keys.

  Plan(const rocd_attention_problem& p, const Team& team)
      : heads(p.batch * p.heads_k),
        most_rows(std::min(p.seq_q, p.rows_q) * (p.heads_q / p.heads_k)) {
    workers = team.workers_for(
        volume(heads, most_rows + kRowsPerRead, p.seq_k + 1, p.dim + p.dim_v) / kMulAddsPerCycle);
    const Blocking& blocking = blocking_of(team.variant());
    block_rows = std::clamp(round_down(blocking.cached_floats / (p.dim + p.dim_v), kRowUnit),
                            kRowUnit, blocking.most_rows);
    while (block_rows > kRowUnit && (block_rows - kRowUnit >= most_rows ||
                                     (workers > 1 && heads * blocks() < 4 * workers))) {
      block_rows -= kRowUnit;
    }
    const bool may_have_few_rows = most_rows <= kRowUnit || p.cu_seqlens_q.data;
    const int64_t part_rows =
        round_up(std::clamp<int64_t>(most_rows, 1, kRowUnit), kCacheLine / sizeof(float));
    const auto parts = [&](int64_t keys, int64_t items) {
      return std::clamp<int64_t>(p.seq_k / keys, 1, ceil_div(items, heads));
    };
    splits = may_have_few_rows ? std::max(parts(kKeyUnit, kWantedItems),
                                          parts(kLongPartKeys, kMostPartRows / part_rows))
                               : 1;
    split_rows = splits > 1 ? part_rows : 0;
    if (!p.block_table.data || most_rows > kRowUnit) return;
    while (p.heads_k % (2 * bundle) == 0 && heads * slots() >= 2 * bundle * 8 * workers)
      bundle *= 2;
  }

  int64_t blocks() const { return ceil_div(most_rows, block_rows); }
  int64_t slots() const { return std::max(blocks(), splits); }
  bool cuts_by_keys(const Head& head) const { return splits > 1 && head.rows() <= kRowUnit; }
};

template <class Element>
class Worker {
 public:
  Worker(const rocd_attention_problem& p, const Plan& plan, Arena& arena)
      : narrow_(p, arena),
        wide_(p, plan.block_rows, arena),
        block_(Partial::take(arena, plan.block_rows, p.dim_v)) {}

  void attend(const Head& head, Span rows, Span keys, const Partial& result) {
    if (head.rows() <= NarrowKernel::kMostRows) {
      narrow_.attend(head, rows, keys, result);
    } else {
      wide_.attend(head, rows, keys, result);
    }
  }

  void attend_and_finish(const Head& head, Span rows) {
    attend(head, rows, head.keys_seen_by_any(rows), block_);
    head.finish(rows, block_);
  }

 private:
  NarrowKernel narrow_;
  WideKernel<Element> wide_;
  Partial block_;
};

// A head's keys, as the parts that they are cut into.
struct KeyParts {
  Span keys;
  int64_t length;

  KeyParts(const Head& head, int64_t splits)
      : keys(head.keys_seen_by_any({0, head.rows()})),
        length(round_up(std::max<int64_t>(1, ceil_div(keys.size(), splits)), kKeyUnit)) {}
  // A head that sees no key still has a part, which gives the zeros.
  int64_t count() const { return std::max<int64_t>(1, ceil_div(keys.size(), length)); }
};

void merge(const Partial& into, const Partial& other, int64_t rows, int64_t dim_v) {
  for (int64_t r = 0; r < rows; ++r) {
    if (other.sum[r] == 0) continue;
    const float largest = std::max(into.largest[r], other.largest[r]);
    const float kept = std::exp(into.largest[r] - largest);
    const float added = std::exp(other.largest[r] - largest);
    into.largest[r] = largest;
    into.sum[r] = into.sum[r] * kept + other.sum[r] * added;
    float* weighted = into.weighted.row(r);
    for (int64_t d = 0; d < dim_v; d += kLanes) {
      store(load(weighted + d) * kept + load(other.weighted.row(r) + d) * added, weighted + d);
    }
  }
}

template <class Element>
void attend_all(const rocd_attention_problem& p, rocd_type type, Team& team) {
  const Plan plan(p, team);
  const Partial parts =
      Partial::take(team.shared(), plan.heads * plan.splits * plan.split_rows, p.dim_v);
  const auto part_of = [&](int64_t head, int64_t split) {
    return parts.from((head * plan.splits + split) * plan.split_rows);
  };

  const auto attend = [&](Worker<Element>& worker, int64_t index, int64_t slot) {
    const Head head(p, type, index);
    const Span rows{0, head.rows()};
    if (rows.empty()) return;
    if (plan.cuts_by_keys(head)) {
      const KeyParts cut(head, plan.splits);
      if (slot < cut.count())
        worker.attend(head, rows, cut.keys.part(slot, cut.length), part_of(index, slot));
    } else {
      // Under a causal mask the last rows take longest, so they go first.
      const Span block = rows.part(plan.slots() - 1 - slot, plan.block_rows);
      if (!block.empty()) worker.attend_and_finish(head, block);
    }
  };
  team.run(
      plan.heads / plan.bundle * plan.slots(), plan.workers,
      [&](Arena& arena) { return Worker<Element>(p, plan, arena); },
      [&](Worker<Element>& worker, int64_t item) {
        for (int64_t member = 0; member < plan.bundle; ++member)
          attend(worker, item / plan.slots() * plan.bundle + member, item % plan.slots());
      });
  if (plan.splits == 1) return;

  const double merged =
      volume(plan.heads, plan.splits, std::min(plan.most_rows, kRowUnit), p.dim_v);
  team.run(plan.heads, team.workers_for(merged), [&](int64_t index) {
    const Head head(p, type, index);
    if (head.rows() == 0 || !plan.cuts_by_keys(head)) return;
    const int64_t count = KeyParts(head, plan.splits).count();
    for (int64_t split = 1; split < count; ++split)
      merge(part_of(index, 0), part_of(index, split), head.rows(), p.dim_v);
    head.finish({0, head.rows()}, part_of(index, 0));
  });
}

}  // namespace

const char* attention_forward_variant(int32_t variant) { return blocking_of(variant).name; }

void attention_forward(const rocd_attention_problem& p, rocd_type type, Team& team) {
  // bf16 holds FP8 exactly, but not f16.
  if (team.in_pairs() && p.kv_type != ROCD_TYPE_F16) return attend_all<PairOrFloat>(p, type, team);
  attend_all<float>(p, type, team);
}

}  // namespace rocd::impl::cpu
