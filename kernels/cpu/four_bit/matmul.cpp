// x @ W^T. For a few rows, codes go from memory through a register lookup straight into the sum.
// Otherwise the GEMM drivers decode W a cache block at a time.
#include <array>

#include "cpu/four_bit/codebook.hpp"
#include "cpu/gemm/product.hpp"
#include "cpu/operations.hpp"

namespace rocd::impl::cpu {
namespace {

// Rows of x in one pass, and in all. Each pass decodes W again.
constexpr int kPassRows = kRegisters / 4;
constexpr int kFusedRows = 2 * kPassRows;
// Rows of W that share each part of x while it is in the first-level cache.
constexpr int64_t kLines = 16;
constexpr int64_t kCachedValues = 4096;
constexpr int64_t kMostColumns = 256;

struct Fused {
  const Weights& weights;
  const uint8_t* bytes;
  int64_t k;
  float* x;  // By chunk, then by vector of the chunk, then by row.
};

// Puts x in the order in which the code book yields values, padded with zeros to whole chunks.
void arrange_x(const Matrix& x, int64_t rows, int64_t k, float* to) {
  for (int64_t first = 0; first < k; first += kChunkValues, to += rows * kChunkValues) {
    for (int64_t r = 0; r < rows; ++r) {
      float chunk[kChunkValues] = {};
      load_row(x.at(r, first), std::min<int64_t>(kChunkValues, k - first), chunk);
      ROCD_UNROLL
      for (int v = 0; v < kChunkVectors; ++v) {
        store(generate<Floats>([&](int lane) { return chunk[Codebook::position(v, lane)]; }),
              to + (v * rows + r) * kLanes);
      }
    }
  }
}

template <int kRows>
ROCD_INLINE void add_chunk(const Codebook& book, const uint8_t* bytes, const float* x,
                           Floats scales, Floats (&sums)[kRows]) {
  Floats unscaled[kRows];
  book.decode_chunk(bytes, [&](int v, Floats values) {
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats factors = load(x + (v * kRows + r) * kLanes);
      unscaled[r] = v == 0 ? values * factors : mul_add(values, factors, unscaled[r]);
    }
  });
  ROCD_UNROLL
  for (int r = 0; r < kRows; ++r) sums[r] = mul_add(unscaled[r], scales, sums[r]);
}

// `scales` are those of the rows `lines` of W.
template <int kRows>
void add_lines(const Fused& f, Span lines, const float* scales, Buffer<float> out) {
  constexpr int64_t kDepth = kCachedValues / std::bit_ceil<unsigned>(kRows);
  const Codebook book(f.weights.codebook());
  const int shift = f.weights.block_shift();
  const Ints first_values = lane_numbers() * kChunkVectors;
  const Ints block_of_lane = first_values >> shift;
  const int64_t k = f.k;
  for (int64_t begin = 0; begin < k; begin += kDepth) {
    const int64_t end = std::min(begin + kDepth, k);
    for (int64_t line = 0; line < lines.size(); ++line) {
      const uint8_t* bytes = f.bytes + (lines.begin + line) * (k / 2);
      const float* line_scales = scales + line * (k >> shift);
      const auto scales_at = [&](int64_t i) {
        const float* first = line_scales + (i >> shift);
        return kChunkValues == kLeastBlocksize ? splat(*first)
                                               : permute(load(first), block_of_lane);
      };
      Floats sums[kRows] = {};
      int64_t i = begin;
      for (; i + kChunkValues <= end; i += kChunkValues) {
        prefetch(bytes + (i >> 1), kLines * (k / 2));
        add_chunk(book, bytes + (i >> 1), f.x + i * kRows, scales_at(i), sums);
      }
      if (i < end) {
        uint8_t tail[kChunkValues / 2] = {};
        std::memcpy(tail, bytes + i / 2, (end - i) / 2);
        const Floats tail_scales =
            first_values < static_cast<int32_t>(end - i) ? scales_at(i) : Floats{};
        add_chunk(book, tail, f.x + i * kRows, tail_scales, sums);
      }
      ROCD_UNROLL
      for (int r = 0; r < kRows; ++r) out.row(r)[line] += sum_of_lanes(sums[r]);
    }
  }
}

constexpr auto kAddLines = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&add_lines<kI + 1>...};
}(std::make_integer_sequence<int, kPassRows>{});

struct Scratch {
  Buffer<float> sums;
  float* scales;
  float* spare;
};

void multiply_fused(const Product& p, const uint8_t* bytes, Team& team) {
  const int64_t padded_k = round_up(p.k, kChunkValues);
  float* const x = team.shared().take<float>(p.m * padded_k);
  const auto for_each_pass = [&](auto visit) {
    const int64_t height = even_part(p.m, kPassRows, 1);
    for (int64_t row = 0; row < p.m; row += height) {
      visit(Fused{*p.weights, bytes, p.k, x + row * padded_k},
            Span{row, std::min(row + height, p.m)});
    }
  };
  team.run(1, 1, [&](int64_t) {
    for_each_pass([&](const Fused& pass, Span rows) {
      arrange_x(p.operand(p.a, 0).at(rows.begin, 0), rows.size(), p.k, pass.x);
    });
  });

  const int64_t blocks = p.k >> p.weights->block_shift();
  const int64_t workers = team.workers_for(volume(p.m, p.n, p.k) / kLanes);
  const int64_t width = even_part(ceil_div(p.n, workers), kMostColumns, kLines);
  const auto make_scratch = [&](Arena& arena) {
    return Scratch{take_buffer<float>(arena, p.m, width),
                   arena.take<float>(kLines * blocks + kLanes), arena.take<float>(width)};
  };
  team.run(ceil_div(p.n, width), workers, make_scratch, [&](const Scratch& s, int64_t item) {
    const Span columns = Span{0, p.n}.part(item, width);
    clear_block(s.sums, p.m, columns.size());
    for (int64_t j = 0; j < columns.size(); j += kLines) {
      const Span lines = columns.part(j / kLines, kLines);
      p.weights->decode_scales({lines.begin * blocks, lines.end * blocks}, s.scales);
      for_each_pass([&](const Fused& pass, Span rows) {
        kAddLines[rows.size() - 1](pass, lines, s.scales, s.sums.at(rows.begin, j));
      });
    }
    finish(p, 0, {0, p.m}, columns, s.sums, s.spare);
  });
}

}  // namespace

void matmul_4bit(const rocd_matmul_4bit_problem& problem, rocd_type type, Team& team) {
  const rocd_packed_4bit& packed = problem.weights;
  const Weights weights(packed);
  const rocd_gemm_problem as_gemm{.batch = {1, 1},
                                  .m = problem.m,
                                  .n = problem.n,
                                  .k = problem.k,
                                  .alpha = 1,
                                  .beta = 1,
                                  .a = problem.x,
                                  .c = {problem.bias.data, {0, 0, 0, problem.bias.stride}},
                                  .out = problem.out};
  const Product product{as_gemm, type, &weights};
  if (problem.m <= kFusedRows && problem.k % packed.blocksize == 0 && packed.packed.stride == 1) {
    multiply_fused(product, static_cast<const uint8_t*>(packed.packed.data), team);
  } else {
    compute(product, team);
  }
}

}  // namespace rocd::impl::cpu
