// Products of bf16 with few rows and b contiguous along k. b is read once, and not packed.
#include "cpu/gemm/product.hpp"
#include "cpu/pairs/products.hpp"

namespace rocd::impl::cpu {
namespace {

// With 64 rows, a takes half of the second-level cache.
constexpr int64_t kMostPairedDepth = 4096;
constexpr int64_t kMostPairedColumns = 512;

class SkinnyPairs {
 public:
  SkinnyPairs(const Product& product, int64_t width, Arena& arena)
      : p_(product),
        a_(take_buffer<Pair>(arena, p_.m, ceil_div(std::min(p_.k, kMostPairedDepth), 2))),
        sums_(take_buffer<float>(arena, p_.m, width)),
        spare_(arena.take<float>(width)) {}

  void compute(int64_t batch, Span columns) {
    clear_block(sums_, p_.m, round_up(columns.size(), kDotColumns));
    const int64_t parts = ceil_div(p_.k, kMostPairedDepth);
    for (int64_t part = 0; part < parts; ++part) {
      const Span depth = Span{0, p_.k}.part(part, kMostPairedDepth);
      if (std::exchange(packed_, batch * parts + part) != batch * parts + part) {
        least_a_ = pair_columns(p_.operand(p_.a, batch).at(0, depth.begin), p_.m, depth.size(), a_);
      }
      const Matrix lines = p_.operand(p_.b, batch).at(depth.begin, columns.begin).transposed();
      const int64_t rows_ahead = std::max<int64_t>(kDotColumns, kMostPairedDepth / depth.size());
      add_pair_dots(a_, least_a_, Stream::by_rows(lines, rows_ahead), sums_, p_.m, columns.size(),
                    depth.size());
    }
    finish(p_, batch, {0, p_.m}, columns, sums_, spare_);
  }

 private:
  const Product& p_;
  Buffer<Pair> a_;
  Buffer<float> sums_;
  float* spare_;
  int64_t packed_ = -1;  // The batch and the part of the depth that a_ holds.
  int least_a_ = kNoExponent;
};

}  // namespace

bool can_dot_pairs(const Product& p) {
  // Fewer rows wait for memory in f32 too, and a shorter sum is mostly its steps across lanes.
  return p.m > 2 && p.m <= kMostSkinnyRows && p.k >= 4 * p.m && !p.weights && p.b.stride[2] == 1;
}

void multiply_skinny_pairs(const Product& p, Team& team) {
  const int64_t workers = team.workers_for(2 * p.cycles());
  const int64_t width = even_part(p.columns_each(workers), kMostPairedColumns, kLanes);
  const int64_t parts = ceil_div(p.n, width);
  team.run(
      p.batches() * parts, workers, [&](Arena& arena) { return SkinnyPairs(p, width, arena); },
      [&](SkinnyPairs& worker, int64_t item) {
        worker.compute(item / parts, Span{0, p.n}.part(item % parts, width));
      });
}

}  // namespace rocd::impl::cpu
