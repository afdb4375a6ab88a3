// Reading imported or dense weights: a lane takes eight columns of some adjacent rows.
#pragma once

#include "gpu/core/wave.hpp"

namespace rocd::impl::gpu {

/// Calls action.template operator()<kCodes>() with the kind of Octets that reads the weights.
template <class Action>
ROCD_INLINE void with_octets(const TileLayout& layout, Action action) {
  switch (layout.codes) {
    case CodeKind::kNibbles:
      return action.template operator()<CodeKind::kNibbles>();
    case CodeKind::kIntegerTable:
    case CodeKind::kFloatTable:
      return action.template operator()<CodeKind::kFloatTable>();
    case CodeKind::kSixBits:
      return action.template operator()<CodeKind::kSixBits>();
    case CodeKind::kBytes:
      return action.template operator()<CodeKind::kBytes>();
    case CodeKind::kFp8:
      return action.template operator()<CodeKind::kFp8>();
    case CodeKind::kDense:
      return action.template operator()<CodeKind::kDense>();
  }
}

/// Fetching only starts loads, with no branch among them, so that they can stay in flight. Decoding
/// needs every lane active.
template <CodeKind kCodes, int kRows>
class Octets {
 public:
  struct Raw {
    uint32_t low[kRows], high[kRows], scales[kRows], details[(kRows + 1) / 2];
  };

  /// `first_row` is a multiple of kRows. Rows past the last stand for others.
  ROCD_INLINE Octets(const WeightsArguments& arguments, uint32_t expert, uint32_t first_row)
      : layout_(arguments.layout),
        row_(first_row % kTileHeight),
        tile_(arguments.tiles +
              layout_.tile_offset(expert, min<uint32_t>(first_row, arguments.weights.n - 1))) {
    if constexpr (kCodes == CodeKind::kFloatTable) {
      table_ = weight_format(arguments.weights.format).table.values[lane_index() % 16];
    }
  }

  /// Scales and details are loaded as if they were of the widest kind. The codes lie behind them.
  [[nodiscard]] ROCD_INLINE Raw fetch(uint32_t column) const {
    constexpr uint32_t kLines = lines_in_slice(kCodes);
    const uint32_t slice = column / kSliceColumns * kLines, half = column / kOctet % 2;
    const auto line = [&](uint32_t index) {
      return layout_.codes_offset + (index * kLineBytes + row_ * 4);
    };
    Raw raw{};
    read(line(slice + (kLines == 4 ? 2 * half : half)), raw.low);
    if constexpr (kLines > 2) read(line(slice + (kLines == 4 ? 2 * half + 1 : 2)), raw.high);
    read(place(column >> layout_.scale_shift) * layout_.scale_bytes, raw.scales);
    if constexpr (kMayHaveDetails) {
      read(layout_.details_offset + place(column >> layout_.group_shift) * layout_.detail_bytes,
           raw.details);
    }
    return raw;
  }

  /// Calls use(row, weights), with the eight of each row.
  template <class Use>
  ROCD_INLINE void decode(const Raw& raw, uint32_t column, Use use) const {
    Affine rows[kRows];
    TileLayout layout = layout_;
    if (!kMayHaveDetails) layout.details = DetailKind::kNone;
    decode_scales(layout, raw.scales, raw.details, rows);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float scale = canonical(rows[r].scale), minimum = canonical(rows[r].minimum);
      float weights[kOctet];
#pragma unroll
      for (int i = 0; i < kOctet; ++i) {
        weights[i] = fma(value(raw, r, column, i, rows[r].zero_point), scale, minimum);
      }
      use(r, weights);
    }
  }

 private:
  static constexpr bool kMayHaveDetails = lines_in_slice(kCodes) < 4;

  [[nodiscard]] ROCD_INLINE uint32_t place(uint32_t group) const {
    return group * kTileHeight + row_;
  }

  template <int kWords>
  ROCD_INLINE void read(int64_t offset, uint32_t (&words)[kWords]) const {
    const auto loaded = load<Vector<uint32_t, kWords>>(tile_ + offset);
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = loaded[i];
  }

  [[nodiscard]] ROCD_INLINE float value(const Raw& raw, int r, uint32_t column, int i,
                                        float zero_point) const {
    const int quad = i / 4, byte = i % 4 * 8;
    if constexpr (kCodes == CodeKind::kFloatTable) {
      // The table is repeated along the wave, so the bits above a code do not matter.
      const int shift = byte + 4 * quad;
      const uint32_t address = shift == 0 ? raw.low[r] << 2 : raw.low[r] >> (shift - 2);
      return bit_cast<float>(read_lane(address, bit_cast<uint32_t>(table_)));
    }
    uint32_t codes = raw.low[r] >> 4 * quad & 0x0f0f0f0f;
    if constexpr (lines_in_slice(kCodes) == 4) codes = quad == 0 ? raw.low[r] : raw.high[r];
    if constexpr (kCodes == CodeKind::kSixBits) {
      codes |= (raw.high[r] >> (column / kOctet % 2 * 4 + 2 * quad) & 0x03030303) << 4;
    }
    if constexpr (kCodes == CodeKind::kFp8) return e4m3_value(codes >> byte);
    // Otherwise the compiler masks each code apart, and misses the instruction for a byte.
    return static_cast<float>(opaque(codes) >> byte & 0xff) - zero_point;
  }

  const TileLayout& layout_;
  uint32_t row_;
  const char* tile_;
  float table_ = 0;
};

template <int kRows>
class Octets<CodeKind::kDense, kRows> {
 public:
  struct Raw {
    Pack packs[kRows];  ///< Half of an f32 octet. The rest comes from the cache when it is used.
  };

  ROCD_INLINE Octets(const WeightsArguments& arguments, uint32_t expert, uint32_t first_row)
      : type_(arguments.weights.stored_type) {
#pragma unroll
    for (uint32_t r = 0; r < kRows; ++r) {
      rows_[r] = arguments.tiles + expert * arguments.dense_strides[0] +
                 min<uint32_t>(first_row + r, arguments.weights.n - 1) * arguments.dense_strides[1];
    }
  }

  [[nodiscard]] ROCD_INLINE Raw fetch(uint32_t column) const {
    const uint32_t offset = column * (type_ == ROCD_TYPE_F32 ? 4 : 2);
    Raw raw;
#pragma unroll
    for (int r = 0; r < kRows; ++r) raw.packs[r] = load<Pack>(rows_[r] + offset);
    return raw;
  }

  template <class Use>
  ROCD_INLINE void decode(const Raw& raw, uint32_t column, Use use) const {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Pack pack = raw.packs[r];
      float weights[kOctet];
      if (type_ == ROCD_TYPE_BF16) {
#pragma unroll
        for (int i = 0; i < kOctet; ++i)
          weights[i] = bit_cast<float>(pack[i / 2] >> i % 2 * 16 << 16);
      } else if (type_ == ROCD_TYPE_F16) {
#pragma unroll
        for (int i = 0; i < kOctet; ++i)
          weights[i] = canonical(f16_value(pack[i / 2] >> i % 2 * 16));
      } else {
        const Pack rest = load<Pack>(rows_[r] + (column * 4 + 16));
#pragma unroll
        for (int i = 0; i < kOctet; ++i) {
          weights[i] = canonical(bit_cast<float>(uint32_t{i < 4 ? pack[i % 4] : rest[i % 4]}));
        }
      }
      use(r, weights);
    }
  }

 private:
  rocd_type type_;
  const char* rows_[kRows];
};

/// The packs of T that eight weights make.
template <class T, class Use>
ROCD_INLINE void for_each_pack(const float (&weights)[kOctet], Use use) {
#pragma unroll
  for (int pack = 0; pack < kOctet / kPackSize<T>; ++pack) {
    float values[kPackSize<T>];
#pragma unroll
    for (int i = 0; i < kPackSize<T>; ++i) values[i] = weights[pack * kPackSize<T> + i];
    use(pack, narrow_operands<T>(values));
  }
}

}  // namespace rocd::impl::gpu
