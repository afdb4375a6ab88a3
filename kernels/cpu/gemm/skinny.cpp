// Products with few rows. They are bound by reading b, which is therefore read once and not packed.

#include "cpu/core/dots.hpp"
#include "cpu/gemm/product.hpp"

namespace rocd::impl::cpu {
namespace {

constexpr int64_t kMostDepth = 4 * kDotDepth;
constexpr int64_t kMostColumns = 2048;

template <class Real>
struct Scratch {
  Buffer<Real> a, sums;
  Real* staging;
  Real* spare;
};

void add_dots_with_weights(const Product& p, const Scratch<float>& s, Span columns, Span depth) {
  const Buffer<float> decoded{s.staging, kDotDepth};
  for (int64_t j = 0; j < columns.size(); j += kDotColumns) {
    const Span lines = columns.part(j / kDotColumns, kDotColumns);
    for (int64_t k = 0; k < depth.size(); k += kDotDepth) {
      const Span part = depth.part(k / kDotDepth, kDotDepth);
      p.weights->decode_block(p.k, lines, part, decoded);
      add_dots(s.a.at(0, k), {decoded.matrix()}, s.sums.at(0, j), p.m, lines.size(),
               round_up(part.size(), kLanes), s.staging);
    }
  }
}

template <class Real>
void add_part(const Product& p, const Scratch<Real>& s, int64_t batch, Span columns, Span depth) {
  load_block(p.operand(p.a, batch).at(0, depth.begin), p.m, depth.size(), s.a);
  if constexpr (std::is_same_v<Real, float>) {
    if (p.weights) return add_dots_with_weights(p, s, columns, depth);
  }
  const Matrix b = p.operand(p.b, batch).at(depth.begin, columns.begin);
  if (p.n == 1 || (b.row_stride == 1 && b.column_stride != 1 && p.k >= kLanesOf<Real>)) {
    const int64_t rows_ahead = std::max<int64_t>(kDotColumns, 2 * kDotDepth / depth.size());
    add_dots(s.a, Stream::by_rows(b.transposed(), rows_ahead), s.sums, p.m, columns.size(),
             depth.size(), s.staging);
  } else {
    // A sweep along long rows takes so long that the next rows would be evicted before their turn.
    const bool long_rows = columns.size() * type_bytes(b.type) > 32 * kCacheLine;
    add_combinations(
        s.a, long_rows ? Stream{b, int64_t{4} * kCacheLine} : Stream::by_rows(b, kSweepRows),
        s.sums, p.m, columns.size(), depth.size(), s.staging);
  }
}

}  // namespace

template <class Real>
void multiply_skinny(const Product& p, Team& team) {
  // In a model b comes from memory, and one core then reads it several times slower than from
  // cache.
  const int64_t workers = team.workers_for(4 * p.cycles());
  // Columns that lie apart can be cut finely, for many threads. Rows are read in whole tiles.
  const int64_t unit = p.weights || p.b.stride[2] == 1 ? 16 : 64;
  const int64_t width = even_part(p.columns_each(workers), kMostColumns, unit);
  const int64_t parts = ceil_div(p.n, width);
  const auto make_scratch = [&](Arena& arena) {
    return Scratch<Real>{take_buffer<Real>(arena, p.m, std::min(p.k, kMostDepth)),
                         take_buffer<Real>(arena, p.m, width), arena.take<Real>(kStagingElements),
                         arena.take<Real>(width)};
  };
  team.run(p.batches() * parts, workers, make_scratch, [&](const Scratch<Real>& s, int64_t item) {
    const int64_t batch = item / parts;
    const Span columns = Span{0, p.n}.part(item % parts, width);
    clear_block(s.sums, p.m, round_up(columns.size(), kDotColumns));
    for (int64_t k = 0; k < p.k; k += kMostDepth) {
      add_part(p, s, batch, columns, {k, std::min(k + kMostDepth, p.k)});
    }
    finish(p, batch, {0, p.m}, columns, s.sums, s.spare);
  });
}

template void multiply_skinny<float>(const Product&, Team&);
template void multiply_skinny<double>(const Product&, Team&);

}  // namespace rocd::impl::cpu
