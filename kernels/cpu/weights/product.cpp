// x @ W^T for weights of any format. An item is a block of rows that share an expert, times some
// tiles. Each worker lays out the rows that it needs, so nobody waits for another.
#include <iterator>

#include "cpu/core/dots.hpp"
#include "cpu/core/operand.hpp"
#include "cpu/operations.hpp"
#include "cpu/weights/fused.hpp"
#include "cpu/weights/import.hpp"
#include "cpu/weights/integers.hpp"
#include "cpu/weights/routing.hpp"

namespace rocd::impl::cpu {
namespace {

// The values of rocd_launch::variant.
enum class Arithmetic { kOwnChoice, kIntegers, kFloats };

// The rows of a block stay in the second-level cache: whole as integers, and by parts as floats.
constexpr int64_t kIntegerBlockRows = 32;
constexpr int64_t kFloatBlockRows = 96;
constexpr int64_t kPairBlockRows = 192;
constexpr int64_t kItemColumns = 256;
// Decoded weights, which stay in the first-level cache.
constexpr int64_t kStagedWidth = std::max(kTileHeight, kPanelWidth<float>);
constexpr int64_t kStagedDepth = kStagedWidth > kTileHeight ? 128 : 256;
constexpr int64_t kMostDotRows = 16;

struct Job {
  const rocd_matmul_quantized_problem& p;
  rocd_type type;
  Tiles tiles;
  bool in_integers;
  int64_t height, width;  // The most of an item.

  Matrix row_of(const rocd_view& view, int64_t pair) const {
    return matrix_of(view, type, 0, pair / p.picks).at(pair % p.picks, 0);
  }
};

// Element is that of the tile kernel, which multiplies what neither integers nor a fused kernel do.
template <class Element>
class ProductWorker {
 public:
  ProductWorker(const Job& job, const Routing& routing, Arena& arena)
      : job_(job),
        tiles_(job.tiles),
        routing_(routing),
        x_(take_buffer<float>(arena, job.in_integers ? 1 : std::min(job.height, kMostRowsInF32),
                              tiles_.layout.depth)),
        sums_(take_buffer<float>(arena, job.height, job.width)),
        spare_(arena.take<float>(std::max(tiles_.layout.depth, job.width))),
        staged_{arena.take<float>(std::max(kStagedDepth * kStagedWidth, kStagingElements)),
                kStagedWidth},
        factors_(arena, tiles_.layout.codes == CodeKind::kDense ? 0 : tiles_.segments()),
        weights_maker_(arena, kStagedDepth, kStagedWidth) {
    if constexpr (kIsPair<Element>) {
      all_x_.values = take_buffer<Pair>(arena, job.height, tiles_.layout.depth / 2);
    } else {
      all_x_.values = x_;
    }
    for (int64_t row = 0; job.in_integers && row < job.height; row += kIntegerPassRows) {
      passes_[row / kIntegerPassRows] = {tiles_, std::min<int64_t>(job.height, kIntegerPassRows),
                                         arena};
    }
  }

  void compute(RowBlock block, Span columns) {
    const int64_t rows = block.slots.size();
    clear_block(sums_, rows, round_up(columns.size(), kTileHeight));
    if (block.expert >= 0 && job_.p.weights.k > 0) {
      if (std::exchange(laid_out_, block.slots.begin) != block.slots.begin) lay_out(block);
      if (job_.in_integers) {
        multiply_integers(block, columns);
      } else if (tiles_.layout.codes == CodeKind::kDense && rows <= kMostDotRows) {
        const Matrix lines = dense_matrix(job_.p.weights, block.expert).at(columns.begin, 0);
        add_dots(x_, Stream::by_rows(lines, kDotColumns), sums_, rows, columns.size(),
                 job_.p.weights.k, staged_.data);
      } else if (rows <= kMostFusedRows) {
        for_each_tile(block, columns, [&](const char* tile, Buffer<float> sums) {
          multiply_in_floats(tiles_, tile, factors_, x_, rows, sums);
        });
      } else {
        multiply_staged(block, columns);
      }
    }
    write(block, columns);
  }

 private:
  // Only the kernels for few rows read x in f32 beside pairs.
  static constexpr int64_t kMostRowsInF32 = kIsPair<Element> ? kMostDotRows : kFloatBlockRows;

  // In the order of the tiles' columns, and padded with zeros.
  void load_x(RowBlock block, int64_t row, float* to) const {
    const rocd_weight_matrix& w = job_.p.weights;
    load_row(job_.row_of(job_.p.x, routing_.pair(block.slots.begin + row)), w.k,
             w.has_group_index ? spare_ : to);
    for (int64_t k = 0; w.has_group_index && k < w.k; ++k) {
      to[k] = spare_[source_column(w, tiles_.layout, tiles_.data, block.expert, k)];
    }
    std::fill(to + w.k, to + tiles_.layout.depth, 0.0f);
  }

  static Span pass_rows(RowBlock block, int64_t pass) {
    const int64_t rows = block.slots.size();
    return Span{0, rows}.part(pass, even_part(rows, kIntegerPassRows, 1));
  }

  void lay_out(RowBlock block) {
    if (!job_.in_integers) {
      all_x_.least = kNoExponent;
      for (int64_t row = 0; row < block.slots.size(); ++row) {
        const Buffer<float> values = x_.at(row < kMostRowsInF32 ? row : 0, 0);
        load_x(block, row, values.data);
        if constexpr (kIsPair<Element>) {
          const int least = least_exponent(values, 1, tiles_.layout.depth);
          round_columns(values, 1, tiles_.layout.depth, least, all_x_.values.at(row, 0));
          all_x_.least = std::min(all_x_.least, least);
        }
      }
      return;
    }
    for (int64_t pass = 0; pass * kIntegerPassRows < block.slots.size(); ++pass) {
      const Span rows = pass_rows(block, pass);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        load_x(block, row, x_.data);
        passes_[pass].set(tiles_, job_.type, row - rows.begin, rows.size(), x_.data);
      }
    }
  }

  template <class Multiply>
  void for_each_tile(RowBlock block, Span columns, Multiply multiply_tile) const {
    for (int64_t j = 0; j < columns.size(); j += kTileHeight) {
      const char* tile = tiles_.at(block.expert, columns.begin + j);
      decode_factors(tiles_, tile, {0, tiles_.segments()}, factors_);
      multiply_tile(tile, sums_.at(0, j));
    }
  }

  void multiply_integers(RowBlock block, Span columns) const {
    // With one row, x_ still holds it.
    int64_t loaded = block.slots.size() == 1 ? 0 : -1;
    for_each_tile(block, columns, [&](const char* tile, Buffer<float> sums) {
      for (int64_t pass = 0; pass * kIntegerPassRows < block.slots.size(); ++pass) {
        const Span rows = pass_rows(block, pass);
        uint32_t doubtful =
            passes_[pass].multiply(tiles_, tile, factors_, rows.size(), sums.at(rows.begin, 0));
        for (; doubtful != 0; doubtful &= doubtful - 1) {
          const int64_t row = rows.begin + std::countr_zero(doubtful);
          if (std::exchange(loaded, row) != row) load_x(block, row, x_.data);
          multiply_in_floats(tiles_, tile, factors_, x_, 1, sums.at(row, 0));
        }
      }
    });
  }

  void multiply_staged(RowBlock block, Span columns) const {
    const rocd_weight_matrix& w = job_.p.weights;
    for (int64_t k = 0; k < w.k; k += kStagedDepth) {
      const Span depth{k, std::min(k + kStagedDepth, w.k)};
      for (int64_t j = 0; j < columns.size(); j += kStagedWidth) {
        const Span lines = columns.part(j / kStagedWidth, kStagedWidth);
        if (tiles_.layout.codes == CodeKind::kDense) {
          load_block(dense_matrix(w, block.expert).at(lines.begin, k).transposed(), depth.size(),
                     lines.size(), staged_);
        } else {
          for (int64_t line = lines.begin; line < lines.end; line += kTileHeight) {
            decode_columns(tiles_, tiles_.at(block.expert, line), depth, factors_,
                           staged_.at(0, line - lines.begin));
          }
        }
        auto x = all_x_;
        x.values = x.values.at(0, k / kValuesIn<Element>);
        multiply(x, weights_maker_.make(staged_, depth.less(k), lines.size()), sums_.at(0, j),
                 {0, block.slots.size()}, lines.size(), depth.less(k), Update::kAdd);
      }
    }
  }

  void write(RowBlock block, Span columns) const {
    const bool has_bias = job_.p.bias.data && block.expert >= 0;
    if (has_bias) {
      load_row(matrix_of(job_.p.bias, job_.type).at(block.expert, columns.begin), columns.size(),
               spare_);
    }
    for (int64_t row = 0; row < block.slots.size(); ++row) {
      if (has_bias) add_row(spare_, columns.size(), sums_.row(row));
      const Matrix out = job_.row_of(job_.p.out, routing_.pair(block.slots.begin + row));
      store_row(sums_.row(row), columns.size(), out.at(0, columns.begin));
    }
  }

  const Job& job_;
  const Tiles& tiles_;
  const Routing& routing_;
  Buffer<float> x_, sums_;
  float* spare_;
  Buffer<float> staged_;
  Factors factors_;
  OperandMaker<Element, SumOver::kRows> weights_maker_;
  Operand<Element, SumOver::kColumns> all_x_{};
  IntegerRows passes_[kIntegerBlockRows / kIntegerPassRows];
  int64_t laid_out_ = -1;  // The first slot of the block whose rows are.
};

template <class Element>
void run_items(const Job& job, const Routing& routing, int64_t workers, Team& team) {
  const Span all{0, job.p.weights.n};
  const int64_t parts = ceil_div(all.size(), job.width);
  team.run(
      routing.blocks() * parts, workers,
      [&](Arena& arena) { return ProductWorker<Element>(job, routing, arena); },
      [&](ProductWorker<Element>& worker, int64_t item) {
        const RowBlock block = routing.block(item / parts);
        if (!block.slots.empty()) worker.compute(block, all.part(item % parts, job.width));
      });
}

}  // namespace

const char* matmul_quantized_variant(const rocd_problem& problem, int32_t variant) {
  if (!can_use_integers(tile_layout(problem.as.matmul_quantized.weights), problem.type))
    return nullptr;
  constexpr const char* kNames[] = {nullptr, "integers", "floats"};
  return variant > 0 && variant < std::ssize(kNames) ? kNames[variant] : nullptr;
}

void matmul_quantized(const rocd_matmul_quantized_problem& p, rocd_type type, Team& team) {
  const rocd_weight_matrix& w = p.weights;
  const int64_t pairs = p.m * p.picks, used = std::min(pairs, w.experts);
  Job job{p, type, tiles_of(w, team)};
  // Scaling after every 16 columns costs what integers gain, once rows share the decoding.
  const bool floats_win =
      job.tiles.segment_shift() == 4 ? pairs > 24 * used : team.in_pairs() && pairs > 64 * used;
  const auto arithmetic = static_cast<Arithmetic>(team.variant());
  job.in_integers =
      can_use_integers(job.tiles.layout, type) &&
      (arithmetic == Arithmetic::kOwnChoice ? !floats_win : arithmetic == Arithmetic::kIntegers);
  const bool in_pairs = team.in_pairs() && !job.in_integers && pairs > kMostFusedRows * used;
  const int64_t most_rows = job.in_integers ? kIntegerBlockRows
                            : in_pairs      ? kPairBlockRows
                                            : kFloatBlockRows;
  // An expert gets no more rows than there are, unless a row picks it twice.
  job.height = p.experts.data ? std::min(p.m, most_rows) : even_part(p.m, most_rows, 1);
  const Routing routing(p, job.height, team);

  const int64_t workers =
      team.workers_for(volume(pairs + kRowsPerDecode * used, w.n, w.k + 1) / kMulAddsPerCycle);
  const int64_t likely_blocks = std::max(used, ceil_div(pairs, job.height));
  job.width = even_part(ceil_div(w.n, ceil_div(workers, likely_blocks)), kItemColumns,
                        job.in_integers ? kTileHeight : kStagedWidth);
  (in_pairs ? run_items<PairOrFloat> : run_items<float>)(job, routing, workers, team);
}

}  // namespace rocd::impl::cpu
