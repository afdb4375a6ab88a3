// Decodes imported weights, a vector of adjacent rows at a time.
#pragma once

#include "common/tiles.hpp"
#include "cpu/core/matrix.hpp"
#include "cpu/four_bit/codebook.hpp"

namespace rocd::impl::cpu {

// The vectors that a tile's rows take.
inline constexpr int kParts = kTileHeight / kLanes;

struct Tiles {
  const rocd_weight_matrix& weights;
  TileLayout layout;
  const char* data;

  const char* at(int64_t expert, int64_t row) const {
    return data + layout.tile_offset(expert, row);
  }
  // Kernels sum this many columns before they apply a scale.
  int segment_shift() const { return static_cast<int>(std::min(layout.group_shift, 7U)); }
  int64_t segments() const { return ceil_div(layout.depth, int64_t{1} << segment_shift()); }
};

// Of each row of a tile, by segment. Only those that the layout has are filled in.
struct Factors {
  float* scales;
  float* minima;
  int32_t* zero_points;

  Factors(Arena& arena, int64_t segments)
      : scales(arena.take<float>(segments * kTileHeight)),
        minima(arena.take<float>(segments * kTileHeight)),
        zero_points(arena.take<int32_t>(segments * kTileHeight)) {}
};

// As decode_scales, for `segments`, the first of which goes to the start of `to`.
void decode_factors(const Tiles& tiles, const char* tile, Span segments, const Factors& to);

// Writes the weights of `columns`, which start a segment: a row of `to` for each.
void decode_columns(const Tiles& tiles, const char* tile, Span columns, const Factors& scratch,
                    Buffer<float> to);

ROCD_INLINE Words load_line(const char* slice, int line) {
  return std::bit_cast<Words>(load(reinterpret_cast<const uint8_t*>(slice) + line * kLineBytes));
}

// A byte for each of columns 4 * quad and the next three.
template <CodeKind kCodes>
ROCD_INLINE Words quad_of(const char* slice, int quad) {
  if constexpr (lines_in_slice(kCodes) == 4) return load_line(slice, quad);
  const Words nibbles = load_line(slice, quad / 2) >> quad % 2 * 4 & 0x0f0f0f0f;
  if constexpr (kCodes != CodeKind::kSixBits) return nibbles;
  const Words high = load_line(slice, 2);
  return nibbles | ((quad < 3 ? high << (4 - 2 * quad) : high >> 2) & 0x30303030);
}

// Gives the values of a slice's codes, less their zero points.
template <CodeKind kCodes>
class SliceDecoder {
 public:
  explicit SliceDecoder(const Tiles& tiles)
      : table_(weight_format(tiles.weights.format).table.values) {}

  // Calls use(column, values).
  template <class Use>
  ROCD_INLINE void decode(const char* slice, Ints zero_points, const Use& use) const {
    if constexpr (kCodes == CodeKind::kFloatTable) {
      ROCD_UNROLL
      for (int line = 0; line < 2; ++line) {
        table_.decode_words(load_line(slice, line),
                            [&](int column, Floats values) { use(8 * line + column, values); });
      }
    } else {
      ROCD_UNROLL
      for (int quad = 0; quad < 4; ++quad) {
        const Words codes = quad_of<kCodes>(slice, quad);
        ROCD_UNROLL
        for (int odd = 0; odd < 2; ++odd) {
          const Words pairs =
              kCodes == CodeKind::kFp8 ? as_bf16(codes, odd) : codes >> 8 * odd & 0x00ff00ff;
          use(4 * quad + odd,
              value(kCodes == CodeKind::kFp8 ? pairs << 16 : pairs & 0xffff, zero_points));
          use(4 * quad + odd + 2,
              value(kCodes == CodeKind::kFp8 ? pairs & 0xffff0000 : pairs >> 16, zero_points));
        }
      }
    }
  }

 private:
  // The even or odd bytes, as bf16 that are 2^120 too small.
  static ROCD_INLINE Words as_bf16(Words codes, int odd) {
    const auto halves = std::bit_cast<Vector<uint16_t>>(codes);
    const auto spread = std::bit_cast<Vector<int16_t>>(odd != 0 ? halves : halves << 8) >> 4;
    const auto is_nan = (spread & 0x07f0) == 0x07f0;
    return (std::bit_cast<Words>(spread) & 0x87f087f0) | std::bit_cast<Words>(is_nan);
  }

  static ROCD_INLINE Floats value(Words bits, Ints zero_points) {
    if constexpr (kCodes == CodeKind::kFp8) return std::bit_cast<Floats>(bits) * 0x1p120f;
    return __builtin_convertvector(std::bit_cast<Ints>(bits) - zero_points, Floats);
  }

  CodeTable table_;
};

// Calls visit.template operator()<kCodes>() with the kind of SliceDecoder that reads `codes`.
template <class Visit>
ROCD_INLINE void with_decoder(CodeKind codes, Visit visit) {
  switch (codes) {
    case CodeKind::kNibbles:
      return visit.template operator()<CodeKind::kNibbles>();
    case CodeKind::kIntegerTable:
    case CodeKind::kFloatTable:
      return visit.template operator()<CodeKind::kFloatTable>();
    case CodeKind::kSixBits:
      return visit.template operator()<CodeKind::kSixBits>();
    case CodeKind::kBytes:
      return visit.template operator()<CodeKind::kBytes>();
    case CodeKind::kFp8:
      return visit.template operator()<CodeKind::kFp8>();
    case CodeKind::kDense:  // It has no tiles.
      return;
  }
}

ROCD_INLINE Ints zero_points_at(const TileLayout& layout, const Factors& factors, int64_t at) {
  return layout.details == DetailKind::kZeroPoint ? load(factors.zero_points + at)
                                                  : splat(layout.zero_point);
}

}  // namespace rocd::impl::cpu
