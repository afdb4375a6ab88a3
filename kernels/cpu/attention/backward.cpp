// Shares attention backward out. dq sums over keys, and dk and dv over rows, so the threads of one
// head sweep a grid of (rows, keys) a diagonal at a time. The cells of a diagonal share no sum, and
// every sum gets its terms in the order that one thread would give them.
#include "cpu/attention/gradients.hpp"
#include "cpu/operations.hpp"

namespace rocd::impl::cpu {
namespace {

// The rows or the keys of a head. They are cut into strands, which are independent because each has
// its own copy of the other axis's sums, and a strand into the chunks of its grid. Strands change
// the rounding, so they depend on the shape alone.
struct Axis {
  int64_t unit;
  int64_t longest;  // In one head.
  int64_t total;    // In all heads.
  int64_t strands = 1, strand_length = 0, chunks = 1;

  // Only short sums are copied, which is when a grid has short diagonals.
  void cut_into_strands(const Axis& other) {
    constexpr int64_t kMostCopiedRows = 8192;
    constexpr int64_t kShortestStrand = 512;
    const int64_t wanted =
        std::min(kMostCopiedRows / std::max(other.total, other.unit), longest / kShortestStrand);
    strand_length =
        round_up(ceil_div(longest + (longest == 0), std::max<int64_t>(wanted, 1)), unit);
    strands = std::max<int64_t>(ceil_div(longest, strand_length), 1);
  }

  Span chunk(int64_t length, int64_t strand, int64_t index) const {
    const Span whole = Span{0, length}.part(strand, strand_length);
    return whole.empty() ? whole
                         : whole.part(index, round_up(ceil_div(whole.size(), chunks), unit));
  }
};

struct Plan {
  int64_t heads;  // Of k, across sequences.
  int64_t workers;
  Axis rows, keys;
  bool shares_heads;

  Plan(const rocd_attention_problem& p, const Team& team) : heads(p.batch * p.heads_k) {
    const int64_t group = p.heads_q / p.heads_k;
    // Packed sequences may differ in length, so only the heads of one are known to be equal work.
    const int64_t equal_heads = p.cu_seqlens_q.data ? p.heads_k : heads;
    rows = {kBlockRows, p.seq_q * group, equal_heads * p.rows_q * group};
    keys = {kTileKeys, p.seq_k, equal_heads * p.rows_k};
    rows.cut_into_strands(keys);
    keys.cut_into_strands(rows);
    workers = team.workers_for(
        volume(rows.total + heads * kRowsPerRead, p.seq_k + kRowsPerRead, 3 * p.dim + 2 * p.dim_v) /
        kMulAddsPerCycle);
    shares_heads = equal_heads < 4 * workers && equal_heads % workers != 0;
    if (!shares_heads) return;

    // Diagonals of several cells a worker, but not of countless empty ones.
    const int64_t grids = rows.strands * keys.strands;
    const int64_t wanted =
        std::min(ceil_div(8 * workers, equal_heads * grids), ceil_div(64 * workers, heads * grids));
    for (Axis* axis : {&rows, &keys})
      axis->chunks = std::min(wanted, axis->strand_length / axis->unit);
  }

  int64_t diagonals() const { return rows.chunks + keys.chunks - 1; }
  int64_t cells_per_diagonal() const { return rows.strands * keys.strands * rows.chunks; }
};

struct Cell {
  int64_t row_strand, key_strand;
  Span rows, keys{0, 0};

  Cell(const Plan& plan, const Head& head, int64_t diagonal, int64_t index)
      : row_strand(plan.rows.strands - 1 - index / plan.rows.chunks / plan.keys.strands),
        key_strand(index / plan.rows.chunks % plan.keys.strands),
        rows(plan.rows.chunk(head.rows(), row_strand, index % plan.rows.chunks)) {
    const int64_t key_chunk = plan.keys.chunks - 1 - diagonal + index % plan.rows.chunks;
    if (key_chunk >= 0 && key_chunk < plan.keys.chunks)
      keys = plan.keys.chunk(head.keys(), key_strand, key_chunk);
  }

  bool has_work(const Head& head) const {
    return !rows.empty() && !keys.within(head.keys_seen_by_any(rows)).empty();
  }
};

// One gradient in f32, in a copy for each strand that adds to it.
class Sum {
 public:
  Sum(Arena& arena, int64_t copies, int64_t rows, int64_t columns)
      : buffer_(take_buffer<float>(arena, copies * rows, columns)),
        copies_(copies),
        rows_(rows),
        columns_(columns) {}

  void skip(int64_t rows) { buffer_ = buffer_.at(rows, 0); }
  Buffer<float> copy(int64_t index) const { return buffer_.at(index * rows_, 0); }

  void clear(Span rows) const {
    for (int64_t index = 0; index < copies_; ++index)
      clear_block(copy(index).at(rows.begin, 0), rows.size(), columns_);
  }

  // Adds the other copies of a row to the first, which it returns.
  float* merged(int64_t row) const {
    for (int64_t index = 1; index < copies_; ++index)
      add_row(copy(index).row(row), columns_, buffer_.row(row));
    return buffer_.row(row);
  }

 private:
  Buffer<float> buffer_;
  int64_t copies_, rows_, columns_;
};

// dsinks sums over sequences, so each row's term is kept until all can be added in one order.
class SinkTerms {
 public:
  SinkTerms(const rocd_attention_problem& p, Arena& arena)
      : terms_(arena.take<float>(
            p.dsinks.data ? (p.cu_seqlens_q.data ? 1 : p.batch) * p.heads_q * p.rows_q : 0)) {}

  void keep(const auto& kernel, const Head& head, Span rows, const Normalizer* normalizers) const {
    for (int64_t row = rows.begin; head.problem().dsinks.data && row < rows.end; ++row)
      terms_[head.rows_before() + row] = kernel.sink_term(head, row, normalizers[row]);
  }

  void add_up(const rocd_attention_problem& p, rocd_type type, int64_t query_head) const {
    const int64_t group = p.heads_q / p.heads_k;
    double sum = 0;
    for (int64_t sequence = 0; sequence < p.batch; ++sequence) {
      const Head head(p, type, sequence * p.heads_k + query_head / group);
      for (int64_t row = query_head % group; row < head.rows(); row += group)
        sum += terms_[head.rows_before() + row];
    }
    static_cast<float*>(p.dsinks.data)[query_head * p.dsinks.stride] = static_cast<float>(sum);
  }

 private:
  float* terms_;
};

class Sums {
 public:
  Sums(const rocd_attention_problem& p, const Plan& plan, SinkTerms sinks, int64_t rows,
       int64_t keys, Arena& arena)
      : sinks_(sinks),
        dq_(arena, plan.keys.strands, rows, p.dim),
        dk_(arena, plan.rows.strands, keys, p.dim),
        dv_(arena, plan.rows.strands, keys, p.dim_v),
        normalizers_(arena.take<Normalizer>(rows)) {}

  // A head's part of the sums of all heads.
  Sums of(const Head& head) const {
    Sums part = *this;
    part.dq_.skip(head.rows_before());
    part.dk_.skip(head.keys_before());
    part.dv_.skip(head.keys_before());
    part.normalizers_ += head.rows_before();
    return part;
  }

  void start(const auto& kernel, const Head& head, Span rows, Span keys) const {
    kernel.normalize(head, rows, normalizers_);
    sinks_.keep(kernel, head, rows, normalizers_);
    dq_.clear(rows);
    dk_.clear(keys);
    dv_.clear(keys);
  }

  void add(const auto& kernel, const Head& head, const Cell& cell) const {
    if (!cell.has_work(head)) return;
    kernel.add(head, cell.rows, cell.keys, normalizers_,
               {dq_.copy(cell.key_strand), dk_.copy(cell.row_strand), dv_.copy(cell.row_strand)});
  }

  void finish(const Head& head, Span rows, Span keys) const {
    const rocd_attention_problem& p = head.problem();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* dq = dq_.merged(row);
      scale_row(dq, p.dim, p.scale);
      if (head.lse(row) == kMasked) std::fill_n(dq, p.dim, 0.0f);
      store_row(dq, p.dim, head.row_of(p.dq, row));
    }
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      store_row(dk_.merged(key), p.dim, head.key_of(p.dk, key));
      store_row(dv_.merged(key), p.dim_v, head.key_of(p.dv, key));
    }
  }

 private:
  SinkTerms sinks_;
  Sum dq_, dk_, dv_;
  Normalizer* normalizers_;
};

template <class Kernel>
void run_whole_heads(const rocd_attention_problem& p, rocd_type type, const Plan& plan,
                     SinkTerms sinks, Team& team) {
  struct Scratch {
    Kernel kernel;
    Sums sums;
  };
  team.run(
      plan.heads, plan.workers,
      [&](Arena& arena) {
        return Scratch{{p, arena}, {p, plan, sinks, plan.rows.longest, plan.keys.longest, arena}};
      },
      [&](const Scratch& scratch, int64_t index) {
        const Head head(p, type, index);
        scratch.sums.start(scratch.kernel, head, {0, head.rows()}, {0, head.keys()});
        for (int64_t cell = 0; cell < plan.cells_per_diagonal(); ++cell)
          scratch.sums.add(scratch.kernel, head, Cell(plan, head, 0, cell));
        scratch.sums.finish(head, {0, head.rows()}, {0, head.keys()});
      });
}

// Under a causal mask half the diagonals are empty, and under a window most.
bool may_have_work(const rocd_attention_problem& p, rocd_type type, const Plan& plan,
                   int64_t diagonal) {
  if (p.cu_seqlens_q.data) return true;
  const Head head(p, type, 0);
  for (int64_t cell = 0; cell < plan.cells_per_diagonal(); ++cell) {
    if (Cell(plan, head, diagonal, cell).has_work(head)) return true;
  }
  return false;
}

template <class Kernel>
void run_shared_heads(const rocd_attention_problem& p, rocd_type type, const Plan& plan,
                      SinkTerms sinks, Team& team) {
  const Sums sums(p, plan, sinks, plan.rows.total, plan.keys.total, team.shared());
  // Every step has the same scratch, and the workspace must hold that of the widest.
  const Arena before_scratch = team.shared();
  Arena widest = before_scratch;
  const auto for_each_head = [&](int64_t parts, auto work) {
    team.shared() = before_scratch;
    team.run(
        plan.heads * parts, plan.workers, [&](Arena& arena) { return Kernel(p, arena); },
        [&](const Kernel& kernel, int64_t item) {
          work(kernel, Head(p, type, item % plan.heads), item / plan.heads);
        });
    if (team.shared().used() > widest.used()) widest = team.shared();
  };
  const int64_t slices = ceil_div(4 * plan.workers, plan.heads);
  const auto slice = [&](int64_t length, int64_t index) {
    return Span{length * index / slices, length * (index + 1) / slices};
  };

  for_each_head(slices, [&](const Kernel& kernel, const Head& head, int64_t index) {
    sums.of(head).start(kernel, head, slice(head.rows(), index), slice(head.keys(), index));
  });
  for (int64_t diagonal = 0; diagonal < plan.diagonals(); ++diagonal) {
    if (!may_have_work(p, type, plan, diagonal)) continue;
    for_each_head(plan.cells_per_diagonal(),
                  [&](const Kernel& kernel, const Head& head, int64_t index) {
                    sums.of(head).add(kernel, head, Cell(plan, head, diagonal, index));
                  });
  }
  for_each_head(slices, [&](const Kernel&, const Head& head, int64_t index) {
    sums.of(head).finish(head, slice(head.rows(), index), slice(head.keys(), index));
  });
  team.shared() = widest;
}

template <class Element>
void run_heads(const rocd_attention_problem& p, rocd_type type, SinkTerms sinks, Team& team) {
  using Kernel = GradientKernel<Element>;
  const Plan plan(p, team);
  (plan.shares_heads ? run_shared_heads<Kernel> : run_whole_heads<Kernel>)(p, type, plan, sinks,
                                                                           team);
}

}  // namespace

void attention_backward(const rocd_attention_problem& p, rocd_type type, Team& team) {
  const SinkTerms sinks(p, team.shared());
  if (p.batch > 0) {
    team.in_pairs() ? run_heads<PairOrFloat>(p, type, sinks, team)
                    : run_heads<float>(p, type, sinks, team);
  }
  if (!p.dsinks.data) return;
  team.run(p.heads_q, team.workers_for(volume(p.batch, p.heads_q, p.seq_q)),
           [&](int64_t head) { sinks.add_up(p, type, head); });
}

}  // namespace rocd::impl::cpu
