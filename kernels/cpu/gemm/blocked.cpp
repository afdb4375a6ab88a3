// The cache-blocked product. An item is a block of the output, summed over all of k in the
// workspace, so workers share nothing and a 16-bit result is rounded once.
#include "cpu/core/prefetcher.hpp"
#include "cpu/core/tile.hpp"
#include "cpu/gemm/product.hpp"
#include "cpu/pairs/products.hpp"

namespace rocd::impl::cpu {
namespace {

// The most of b that is packed at a time. A pair counts as one step of the depth.
struct Packing {
  int64_t depth, bytes;
  int64_t rows;  // Of a block's sums, which with b keep a worker's scratch to about 3 MB.
};
// Half of the second-level cache, on the CPUs that have this vector size.
constexpr Packing kSmall{kLanes == 16 ? 512 : 256, (kLanes == 16 ? 512 : 256) * int64_t{1024},
                         1024};
// A core's share of the third-level cache. a is packed, and the sums are updated, half as often.
constexpr Packing kLarge{2 * kSmall.depth, (kLanes == 16 ? 2048 : 1024) * int64_t{1024}, 768};

// Rows of a packed at a time: whole tiles, and whole vectors for when a is transposed.
constexpr int64_t kStripRows = 48;
constexpr int64_t kPanelBytesAhead = int64_t{8} * kCacheLine;

struct Blocking {
  int64_t rows, columns, depth;
  Blocks size;
};

// Cuts further, along the longer side, until the blocks keep all workers about equally busy.
template <class Element, class Real = RealOf<Element>>
Blocking choose_blocking(const Product& p, Blocks size, int64_t workers) {
  const Packing most = size == Blocks::kLarge ? kLarge : kSmall;
  int64_t down = ceil_div(p.m, most.rows);
  int64_t across = ceil_div(p.n, most.bytes / most.depth / int64_t{sizeof(Real)});
  while (true) {
    const Blocking block{
        round_up(ceil_div(p.m, down), kTileRows),
        round_up(ceil_div(p.n, across), kPanelWidth<Real>),
        even_part(p.k, most.depth * kValuesIn<Element>, kLanesOf<Real> * kValuesIn<Element>), size};
    const int64_t items = p.batches() * ceil_div(p.m, block.rows) * ceil_div(p.n, block.columns);
    const bool balanced = 8 * items >= 7 * round_up(items, workers);
    const bool can_cut_rows = block.rows > kStripRows;
    const bool can_cut_columns = block.columns > kPanelWidth<Real>;
    if (balanced || !(can_cut_rows || can_cut_columns)) return block;
    ++(can_cut_rows && (block.rows > block.columns || !can_cut_columns) ? down : across);
  }
}

template <class Element>
class Worker {
  using Real = RealOf<Element>;

 public:
  Worker(const Product& product, Blocking block, Arena& arena)
      : p_(product),
        block_(block),
        steps_(block.depth / kValuesIn<Element>),
        a_(take_buffer<Element>(arena, kStripRows, steps_)),
        b_(arena.take<Element>(steps_ * block.columns)),
        sums_(take_buffer<Real>(arena, one_pass() ? kStripRows : block.rows, block.columns)),
        decoded_(take_buffer<Element>(arena, product.weights ? kLanes : 0, steps_)),
        spare_(arena.take<Real>(block.columns)) {}

  void compute(int64_t batch, Span rows, Span columns) {
    const int64_t passes = std::max<int64_t>(1, ceil_div(p_.k, block_.depth));
    for (int64_t pass = 0; pass < passes; ++pass) {
      const Span depth = Span{0, p_.k}.part(pass, block_.depth);
      least_b_ = kNoExponent;
      pack_b(batch, depth, columns);
      const Matrix a = p_.operand(p_.a, batch).at(0, depth.begin);
      // Where its rows are contiguous, a tile's worth goes straight to the first-level cache.
      const bool by_tiles = block_.size == Blocks::kSmall && a.column_stride == 1;
      const int64_t height = by_tiles ? kTileRows : kStripRows;
      for (int64_t row = 0; row < rows.size(); row += height) {
        const Span strip = rows.part(row / height, height);
        const Buffer<Real> sums = sums_.at(one_pass() ? 0 : row, 0);
        if (by_tiles) {
          multiply_tile_row(batch, strip, columns, depth, sums);
        } else {
          pack_a(a.at(strip.begin, 0), strip.size(), depth.size());
          multiply_strip(batch, strip, columns, depth, sums);
        }
      }
    }
  }

 private:
  static constexpr int64_t kPanel = kPanelWidth<Real>;

  static Update update_at(Span depth) { return depth.begin == 0 ? Update::kAssign : Update::kAdd; }
  bool one_pass() const { return p_.k <= block_.depth; }

  // Packed b is a row of panels, each one tile wide and contiguous.
  Buffer<Element> packed_b(int64_t column) const {
    return {b_ + round_down(column, kPanel) * steps_ + column % kPanel, kPanel};
  }

  void pack_a(const Matrix& from, int64_t rows, int64_t depth) {
    if constexpr (kIsPair<Element>) {
      least_a_ = pair_columns(from, rows, depth, a_);
    } else {
      load_block(from, rows, depth, a_);
    }
  }

  void pack_panel(const Matrix& from, int64_t depth, int64_t columns, Buffer<Element> to) {
    if constexpr (kIsPair<Element>) {
      least_b_ = std::min(least_b_, pair_rows(from, depth, columns, to));
    } else {
      load_block(from, depth, columns, to);
    }
  }

  void pack_b(int64_t batch, Span depth, Span columns) {
    if constexpr (std::is_same_v<Real, float>) {
      if (p_.weights) return pack_weights(depth, columns);
    }
    const Matrix b = p_.operand(p_.b, batch).at(depth.begin, columns.begin);
    // Narrow panels take a line or two from each row, so a few rows are read from end to end.
    const bool by_rows =
        b.column_stride == 1 && (kIsPair<Element> || kPanel * sizeof(Real) <= kCacheLine);
    const int64_t step = by_rows ? kSweepRows : depth.size();
    for (int64_t k = 0; k < depth.size(); k += step) {
      const int64_t count = std::min(step, depth.size() - k);
      Prefetcher next(b.at(k + count, 0), std::min(step, depth.size() - k - count), columns.size(),
                      ceil_div(columns.size(), kPanel));
      for (int64_t j = 0; j < columns.size(); j += kPanel) {
        next.step();
        pack_panel(b.at(k, j), count, std::min(kPanel, columns.size() - j),
                   packed_b(j).at(k / kValuesIn<Element>, 0));
      }
    }
  }

  void pack_weights(Span depth, Span columns) {
    for (int64_t j = 0; j < columns.size(); j += kLanes) {
      const Span lines = columns.part(j / kLanes, kLanes);
      p_.weights->decode_block(p_.k, lines, depth, decoded_);
      if constexpr (kIsPair<Element>) {
        pack_panel(as_bf16(decoded_).transposed(), depth.size(), lines.size(), packed_b(j));
      } else {
        pack_panel(decoded_.matrix().transposed(), depth.size(), lines.size(), packed_b(j));
      }
    }
  }

  void multiply_panel(Buffer<Element> a, int64_t column, Buffer<Real> sums, int64_t rows,
                      int64_t columns, Span depth, [[maybe_unused]] int64_t ahead = 0) const {
    const Update update = update_at(depth);
    const int64_t width = std::min(kPanel, columns - column);
    if constexpr (kIsPair<Element>) {
      multiply_pairs({a.data, a.stride, 1}, packed_b(column), sums.at(0, column), rows, width,
                     depth.size(), update, may_underflow(least_a_, least_b_));
    } else {
      multiply(a.matrix(), packed_b(column), sums.at(0, column), rows, width, depth.size(), update,
               ahead);
    }
  }

  // In place, if the rows are Elements already.
  Buffer<Element> read_a(const Matrix& from, int64_t rows, int64_t depth) {
    if constexpr (kIsPair<Element>) {
      if ((from.row_stride | depth) % 2 == 0) {
        least_a_ = least_exponent(from, rows, depth);
        return {static_cast<Pair*>(from.data), from.row_stride / 2};
      }
    } else if (from.type == a_.matrix().type) {
      return {static_cast<Real*>(from.data), from.row_stride};
    }
    pack_a(from, rows, depth);
    return a_;
  }

  // The first tile fetches the next rows of a, so that reading them costs next to nothing.
  void multiply_tile_row(int64_t batch, Span rows, Span columns, Span depth, Buffer<Real> sums) {
    const Matrix from = p_.operand(p_.a, batch).at(rows.begin, depth.begin);
    const Matrix out = p_.result(p_.out, batch).at(rows.begin, columns.begin);
    const Buffer<Element> a = read_a(from, rows.size(), depth.size());
    const bool is_whole =
        rows.size() == kTileRows && columns.size() >= kPanel && !may_underflow(least_a_, least_b_);
    for (int64_t j = 0; j < columns.size(); j += kPanel) {
      if (!one_pass()) prefetch_tile(sums.at(0, j).matrix(), rows.size());
      if (depth.end == p_.k) prefetch_tile(out.at(0, j), rows.size());
      if (j == 0 && is_whole) {
        multiply_whole_tile(a, packed_b(0), sums, depth.size(), update_at(depth),
                            from.at(kTileRows, 0));
      } else {
        multiply_panel(a, j, sums, rows.size(), columns.size(), depth);
      }
    }
    if (depth.end == p_.k) finish(p_, batch, rows, columns, sums, spare_);
  }

  void multiply_strip(int64_t batch, Span strip, Span columns, Span depth,
                      Buffer<Real> sums) const {
    const bool is_last = depth.end == p_.k;
    const int64_t tiles = ceil_div(strip.size(), kTileRows) * ceil_div(columns.size(), kPanel);
    Prefetcher next_a(p_.operand(p_.a, batch).at(strip.end, depth.begin),
                      std::min(kStripRows, p_.m - strip.end), depth.size(), tiles);
    const Matrix out = p_.result(p_.out, batch).at(strip.begin, columns.begin);
    const auto multiply_tile = [&](int64_t row, int64_t j, int64_t ahead) {
      const int64_t height = std::min<int64_t>(kTileRows, strip.size() - row);
      next_a.step();
      prefetch_tile(sums.at(row, j).matrix(), height);
      if (is_last) prefetch_tile(out.at(row, j), height);
      multiply_panel(a_.at(row, 0), j, sums.at(row, 0), height, columns.size(), depth, ahead);
    };
    if (block_.size == Blocks::kLarge) {
      // A panel is fetched for the strip's first tile, and is then close at hand for the rest.
      for (int64_t j = 0; j < columns.size(); j += kPanel) {
        for (int64_t row = 0; row < strip.size(); row += kTileRows) {
          multiply_tile(row, j, row == 0 ? kPanelBytesAhead : 0);
        }
      }
      if (is_last) finish(p_, batch, strip, columns, sums, spare_);
      return;
    }
    // A tile's rows of a stay in the first-level cache, while the panels stream from the second.
    for (int64_t row = 0; row < strip.size(); row += kTileRows) {
      for (int64_t j = 0; j < columns.size(); j += kPanel) multiply_tile(row, j, 0);
      if (is_last)
        finish(p_, batch, strip.part(row / kTileRows, kTileRows), columns, sums.at(row, 0), spare_);
    }
  }

  static ROCD_INLINE void prefetch_tile(const Matrix& tile, int64_t rows) {
    const int64_t size = type_bytes(tile.type);
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t byte = 0; byte < kPanel * size; byte += kCacheLine)
        prefetch(tile.data, r * tile.row_stride * size + byte);
    }
  }

  const Product& p_;
  Blocking block_;
  int64_t steps_;  // Elements along a block's depth.
  Buffer<Element> a_;
  Element* b_;
  Buffer<Real> sums_;
  Buffer<Element> decoded_;
  Real* spare_;
  int least_a_ = kNoExponent, least_b_ = kNoExponent;  // Of the packed pairs.
};

}  // namespace

template <class Element>
void multiply_blocked(const Product& p, Blocks size, Team& team) {
  const int64_t workers = team.workers_for(p.cycles());
  const Blocking block = choose_blocking<Element>(p, size, workers);
  const int64_t down = ceil_div(p.m, block.rows);
  const int64_t across = ceil_div(p.n, block.columns);
  team.run(
      p.batches() * down * across, workers,
      [&](Arena& arena) { return Worker<Element>(p, block, arena); },
      [&](Worker<Element>& worker, int64_t item) {
        worker.compute(item / across / down, Span{0, p.m}.part(item / across % down, block.rows),
                       Span{0, p.n}.part(item % across, block.columns));
      });
}

template void multiply_blocked<float>(const Product&, Blocks, Team&);
template void multiply_blocked<double>(const Product&, Blocks, Team&);
#if ROCD_HAS_PAIRS
template void multiply_blocked<Pair>(const Product&, Blocks, Team&);
#endif

}  // namespace rocd::impl::cpu
