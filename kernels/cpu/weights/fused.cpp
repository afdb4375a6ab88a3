#include "cpu/weights/fused.hpp"

#include <array>

namespace rocd::impl::cpu {
namespace {

// Sums of the unscaled values are scaled once a segment. A minimum goes into each weight instead,
// where it cannot cancel against a large sum.
template <CodeKind kCodes, bool kHasMinimum, int kRows>
void multiply_fused_rows(const Tiles& tiles, const char* tile, const Factors& factors,
                         Buffer<float> x, Buffer<float> sums) {
  constexpr int64_t kSliceBytes = int64_t{lines_in_slice(kCodes)} * kLineBytes;
  constexpr int kChains = 4 / kRows;  // Enough to hide the latency of an addition.
  const TileLayout& layout = tiles.layout;
  const SliceDecoder<kCodes> decoder(tiles);
  const int64_t length = int64_t{1} << tiles.segment_shift();
  clear_block(sums, kRows, kTileHeight);
  for (int64_t begin = 0, at = 0; begin < layout.depth; begin += length) {
    const int64_t end = std::min(begin + length, layout.depth);
    for (int64_t lane = 0; lane < kTileHeight; lane += kLanes, at += kLanes) {
      const char* slice =
          tile + layout.codes_offset + begin / kSliceColumns * kSliceBytes + 4 * lane;
      const Ints zero_points = zero_points_at(layout, factors, at);
      const Floats scales = load(factors.scales + at);
      Floats partial[kRows][kChains] = {};
      for (int64_t k = begin; k < end; k += kSliceColumns, slice += kSliceBytes) {
        ROCD_UNROLL
        for (int byte = 0; byte < kSliceBytes; byte += kCacheLine)
          prefetch(slice, kStreamBytesAhead + byte);
        decoder.decode(slice, zero_points, [&](int column, Floats values) {
          if constexpr (kHasMinimum) values = mul_add(values, scales, load(factors.minima + at));
          ROCD_UNROLL
          for (int r = 0; r < kRows; ++r) {
            Floats& sum = partial[r][column % kChains];
            sum = mul_add(values, splat(x.row(r)[k + column]), sum);
          }
        });
      }
      ROCD_UNROLL
      for (int r = 0; r < kRows; ++r) {
        ROCD_UNROLL
        for (int chain = 1; chain < kChains; ++chain) partial[r][0] += partial[r][chain];
        float* to = sums.row(r) + lane;
        store(mul_add(partial[r][0], kHasMinimum ? splat(1.0f) : scales, load(to)), to);
      }
    }
  }
}

template <CodeKind kCodes, bool kHasMinimum>
constexpr auto kFusedKernels = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&multiply_fused_rows<kCodes, kHasMinimum, kI + 1>...};
}(std::make_integer_sequence<int, kMostFusedRows>{});

}  // namespace

void multiply_in_floats(const Tiles& tiles, const char* tile, const Factors& factors,
                        Buffer<float> x, int64_t rows, Buffer<float> sums) {
  with_decoder(tiles.layout.codes, [&]<CodeKind kCodes>() {
    constexpr bool kMayHaveMinimum = kCodes == CodeKind::kNibbles || kCodes == CodeKind::kSixBits;
    const auto& kernels = tiles.layout.has_minimum() ? kFusedKernels<kCodes, kMayHaveMinimum>
                                                     : kFusedKernels<kCodes, false>;
    kernels[rows - 1](tiles, tile, factors, x, sums);
  });
}

}  // namespace rocd::impl::cpu
