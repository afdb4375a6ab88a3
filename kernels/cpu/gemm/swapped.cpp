// Products with a panel or a few of rows, and b contiguous along k. The operands swap roles: a is
// packed, and b is broadcast, so that it is read once and never transposed.
#include "cpu/core/tile.hpp"
#include "cpu/gemm/product.hpp"

namespace rocd::impl::cpu {
namespace {

// Packed a stays in the second-level cache, and a tile's piece of b in the first.
constexpr int64_t kPackedBytes = int64_t{128} * 1024;
constexpr int64_t kPieceBytes = 2048;
constexpr int64_t kMostColumns = 1024;

template <class Real>
class Worker {
 public:
  Worker(const Product& product, int64_t width, Arena& arena)
      : p_(product),
        depth_(std::min(p_.k,
                        std::max(kPiece, round_down(kPackedBytes / sizeof(Real) / p_.m, kPiece)))),
        a_(arena.take<Real>(round_up(p_.m, kPanel) * depth_)),
        staged_(take_buffer<Real>(arena, kTileRows, kPiece)),
        by_column_(take_buffer<Real>(arena, width, p_.m)),
        by_row_(take_buffer<Real>(arena, p_.m, width)),
        spare_(arena.take<Real>(width + kLanes)) {}

  void compute(int64_t batch, Span columns) const {
    for (int64_t part = 0; part * depth_ < p_.k; ++part) {
      const Span depth = Span{0, p_.k}.part(part, depth_);
      for (int64_t row = 0; row < p_.m; row += kPanel) {
        load_block(p_.operand(p_.a, batch).at(row, depth.begin).transposed(), depth.size(),
                   std::min(kPanel, p_.m - row), panel(row));
      }
      for (int64_t j = 0; j < columns.size(); j += kTileRows) {
        add_lines(batch, columns.part(j / kTileRows, kTileRows), depth, by_column_.at(j, 0));
      }
    }
    load_block(by_column_.matrix().transposed(), p_.m, columns.size(), by_row_);
    finish(p_, batch, {0, p_.m}, columns, by_row_, spare_);
  }

 private:
  static constexpr int64_t kPanel = kPanelWidth<Real>;
  static constexpr int64_t kPiece = kPieceBytes / sizeof(Real);

  Buffer<Real> panel(int64_t row) const { return {a_ + row * depth_, kPanel}; }

  // `lines` are columns of b, which lie in memory as rows.
  void add_lines(int64_t batch, Span lines, Span depth, Buffer<Real> sums) const {
    const Matrix b = p_.operand(p_.b, batch).transposed();
    for (int64_t k = 0; k < depth.size(); k += kPiece) {
      const Span piece = depth.part(k / kPiece, kPiece);
      const Buffer<Real> factors = read(b, lines, piece);
      const Matrix next =
          piece.end < depth.end ? b.at(lines.begin, piece.end) : b.at(lines.end, depth.begin);
      const Update update = piece.begin == 0 ? Update::kAssign : Update::kAdd;
      int64_t row = 0;
      if (lines.size() == kTileRows && !p_.weights) {
        multiply_whole_tile(factors, panel(0).at(k, 0), sums, piece.size(), update, next);
        row = kPanel;
      }
      for (; row < p_.m; row += kPanel) {
        multiply(factors.matrix(), panel(row).at(k, 0), sums.at(0, row), lines.size(),
                 std::min(kPanel, p_.m - row), piece.size(), update);
      }
    }
  }

  Buffer<Real> read(const Matrix& b, Span lines, Span piece) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (p_.weights) {
        p_.weights->decode_block(p_.k, lines, piece, staged_);
        return staged_;
      }
    }
    const Matrix block = b.at(lines.begin, piece.begin);
    if (b.type == staged_.matrix().type) return {static_cast<Real*>(block.data), b.row_stride};
    load_block(block, lines.size(), piece.size(), staged_);
    return staged_;
  }

  const Product& p_;
  int64_t depth_;
  Real* a_;
  Buffer<Real> staged_, by_column_, by_row_;
  Real* spare_;
};

}  // namespace

bool can_swap(const Product& p) {
  const int64_t panel = p.type == ROCD_TYPE_F64 ? kPanelWidth<double> : kPanelWidth<float>;
  return 4 * p.m > 3 * panel && p.k > 0 && (p.weights || p.b.stride[2] == 1);
}

template <class Real>
void multiply_swapped(const Product& p, Team& team) {
  const int64_t workers = team.workers_for(p.cycles());
  const int64_t width = even_part(p.columns_each(workers), kMostColumns, kTileRows);
  const int64_t parts = ceil_div(p.n, width);
  team.run(
      p.batches() * parts, workers, [&](Arena& arena) { return Worker<Real>(p, width, arena); },
      [&](const Worker<Real>& worker, int64_t item) {
        worker.compute(item / parts, Span{0, p.n}.part(item % parts, width));
      });
}

template void multiply_swapped<float>(const Product&, Team&);
template void multiply_swapped<double>(const Product&, Team&);

}  // namespace rocd::impl::cpu
