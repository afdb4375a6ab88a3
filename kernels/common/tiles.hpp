// The layout of imported weights, which is the same on every device. Users store it, so it never
// changes: another would get another version. docs/weights.md draws it.
//
// A tile is 16 rows: their scales, then their details, then their codes. Each of those is in the
// order of the columns, with the 16 rows side by side. So a CPU's vector holds one column of many
// rows, and 16 bytes are eight columns of four rows for a GPU's lane.
#pragma once

#include "common/arithmetic.hpp"
#include "common/types.hpp"
#include "common/weight_formats.hpp"

// For what the host and a GPU both run.
#ifdef __HIP__
#define ROCD_ANYWHERE __attribute__((host, device, always_inline)) inline
#else
#define ROCD_ANYWHERE __attribute__((always_inline)) inline
#endif

namespace rocd::impl {

inline constexpr int kLayoutVersion = 1;
inline constexpr int kTileHeight = 16;
/// Codes come in slices of this many columns. A slice is some lines, each a word for every row.
inline constexpr int kSliceColumns = 16;
inline constexpr int kLineBytes = 4 * kTileHeight;

/// With four bits, byte b of a line's word has columns b and, in the high nibble, 4 + b of its
/// eight. With six, a third line has two more bits of column 4q + b at bit 2q of byte b.
constexpr int lines_in_slice(CodeKind codes) {
  return codes == CodeKind::kBytes || codes == CodeKind::kFp8 ? 4
         : codes == CodeKind::kSixBits                        ? 3
                                                              : 2;
}

/// Rows past the last repeat it, and columns past the last have code 0. After all experts' tiles
/// comes, with a group index, the checkpoint's column for each of theirs: i32 (E, K).
///
/// Dense weights have no tiles. Their rows are padded with zeros to `depth`.
struct TileLayout {
  CodeKind codes;
  ScaleKind scales;  ///< Of dense weights: their type.
  DetailKind details;
  int32_t zero_point;
  uint32_t scale_bytes, detail_bytes;  ///< For one row.
  uint32_t scale_shift, group_shift;   ///< log2 of the columns that share a scale, and details.
  int64_t depth;                       ///< K, in whole slices.
  int64_t tiles;                       ///< Of one expert.
  int64_t details_offset, padding_offset, codes_offset, tile_bytes;
  int64_t order_offset, bytes;

  [[nodiscard]] constexpr bool has_minimum() const { return scales == ScaleKind::kF16AndMinimum; }
  [[nodiscard]] constexpr int64_t tile_offset(int64_t expert, int64_t row) const {
    return (expert * tiles + row / kTileHeight) * tile_bytes;
  }
  // Within a tile.
  [[nodiscard]] constexpr int64_t scale_offset(int64_t column, int row = 0) const {
    return ((column >> scale_shift) * kTileHeight + row) * scale_bytes;
  }
  [[nodiscard]] constexpr int64_t detail_offset(int64_t column, int row = 0) const {
    return details_offset + ((column >> group_shift) * kTileHeight + row) * detail_bytes;
  }
};

constexpr TileLayout tile_layout(const rocd_weight_matrix& weights) {
  constexpr int kAlignment = 128;
  const WeightFormat& format = weight_format(weights.format);
  TileLayout layout{.codes = format.codes,
                    .scales = format.scales == ScaleKind::kAsStored ? ScaleKind{weights.stored_type}
                                                                    : format.scales,
                    .details = weights.has_zeros != 0 ? DetailKind::kZeroPoint : format.details,
                    .zero_point = format.zero_point,
                    .depth = round_up(weights.k, kSliceColumns),
                    .tiles = ceil_div(weights.n, kTileHeight)};
  const bool is_byte =
      layout.scales == ScaleKind::kPowers || layout.scales == ScaleKind::kHalvedPowers;
  layout.scale_bytes = is_byte                                                        ? 1
                       : layout.scales == ScaleKind::kFloat32 || layout.has_minimum() ? 4
                                                                                      : 2;
  if (format.codes == CodeKind::kDense) {
    layout.bytes = weights.experts * weights.n * layout.depth * layout.scale_bytes;
    return layout;
  }

  // A group of another size is cut into the largest power of two that divides it.
  layout.group_shift = 4;
  while (weights.group_size >= weights.k ? int64_t{1} << layout.group_shift < weights.k
                                         : (weights.group_size >> layout.group_shift & 1) == 0) {
    ++layout.group_shift;
  }
  layout.scale_shift = format.details != DetailKind::kNone ? 8 : layout.group_shift;
  layout.detail_bytes =
      layout.details == DetailKind::kFactors ? 2 : layout.details != DetailKind::kNone;

  const auto bytes_of = [&](uint32_t shift, uint32_t each) {
    return ceil_div(weights.k, int64_t{1} << shift) * kTileHeight * each;
  };
  layout.details_offset = bytes_of(layout.scale_shift, layout.scale_bytes);
  layout.padding_offset = layout.details_offset + bytes_of(layout.group_shift, layout.detail_bytes);
  layout.codes_offset = round_up(layout.padding_offset, kAlignment);
  layout.tile_bytes = layout.codes_offset +
                      layout.depth / kSliceColumns * lines_in_slice(format.codes) * kLineBytes;
  layout.order_offset = weights.experts * layout.tiles * layout.tile_bytes;
  layout.bytes =
      layout.order_offset + (weights.has_group_index != 0 ? weights.experts * weights.k * 4 : 0);
  return layout;
}

/// The checkpoint's column for one of the tiles'. It is in range whatever the memory holds.
ROCD_ANYWHERE int64_t source_column(const rocd_weight_matrix& weights, const TileLayout& layout,
                                    const void* imported, int64_t expert, int64_t column) {
  if (weights.has_group_index == 0) return column;
  uint32_t source = 0;
  __builtin_memcpy(
      &source,
      static_cast<const char*>(imported) + layout.order_offset + (expert * weights.k + column) * 4,
      4);
  return source < weights.k ? source : 0;
}

ROCD_ANYWHERE float f16_value(uint32_t bits) {
#ifdef __HIP__
  return __builtin_bit_cast(_Float16, static_cast<uint16_t>(bits));
#else
  // The compiler's own conversion needs a newer libgcc than the packages may.
  const uint32_t exponent = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
  return __builtin_bit_cast(float, (bits & 0x8000) << 16 | (bits & 0x7fff) << 13 | exponent) *
         0x1p112f;
#endif
}

ROCD_ANYWHERE float e4m3_value(uint32_t byte) {
  const float value = __builtin_bit_cast(float, (byte & 0x80) << 24 | (byte & 0x7f) << 20);
  return (byte & 0x7f) == 0x7f ? __builtin_nanf("") : value * 0x1p120f;
}

/// A weight is fma(scale, value - zero_point, minimum). Adding -0 changes nothing.
struct Affine {
  float scale, minimum, zero_point;
};

/// For adjacent rows, given the words that begin at the first one's scale and at its details.
template <int kRows, class ScaleWords, class DetailWords>
ROCD_ANYWHERE void decode_scales(const TileLayout& layout, const ScaleWords& scales,
                                 const DetailWords& details, Affine (&rows)[kRows]) {
  // Every branch stores whole structs, or clang merges their stores and keeps the rows in memory.
  const auto each = [&](auto decode) {
#ifdef __clang__
#pragma unroll
#endif
    for (int r = 0; r < kRows; ++r) rows[r] = decode(r);
  };
  const auto byte = [](const auto& words, int at) -> uint32_t {
    return words[at / 4] >> at % 4 * 8 & 0xff;
  };
  const auto as_float = [](uint32_t bits) { return __builtin_bit_cast(float, bits); };
  const auto scaled = [&](float scale, float minimum = -0.0f) {
    return Affine{scale, minimum, static_cast<float>(layout.zero_point)};
  };
  if (layout.scales == ScaleKind::kFloat16) {
    each([&](int r) { return scaled(f16_value(scales[r / 2] >> r % 2 * 16)); });
  } else if (layout.scales == ScaleKind::kBfloat16) {
    each([&](int r) { return scaled(as_float(scales[r / 2] >> r % 2 * 16 << 16)); });
  } else if (layout.scales == ScaleKind::kFloat32) {
    each([&](int r) { return scaled(as_float(scales[r])); });
  } else if (layout.scales == ScaleKind::kF16AndMinimum) {
    each([&](int r) { return scaled(f16_value(scales[r]), f16_value(scales[r] >> 16)); });
  } else {
    const bool halved = layout.scales == ScaleKind::kHalvedPowers;
    const float last = halved ? 0x1p127f : __builtin_nanf("");
    each([&](int r) {
      const uint32_t power = byte(scales, r);
      const float whole = power == 0 ? 0x1p-127f : as_float(power << 23);
      return scaled(power == 255 ? last : whole * (halved ? 0.5f : 1.0f));
    });
  }

  const auto detail = [&](int at) { return static_cast<float>(byte(details, at)); };
  if (layout.details == DetailKind::kZeroPoint) {
    each([&](int r) { return Affine{rows[r].scale, rows[r].minimum, detail(r)}; });
  } else if (layout.details == DetailKind::kFactor) {
    each([&](int r) {
      return scaled(rows[r].scale * static_cast<float>(static_cast<int8_t>(byte(details, r))));
    });
  } else if (layout.details == DetailKind::kFactors) {
    each([&](int r) {
      return scaled(rows[r].scale * detail(2 * r), rows[r].minimum * -detail(2 * r + 1));
    });
  }
}

}  // namespace rocd::impl
