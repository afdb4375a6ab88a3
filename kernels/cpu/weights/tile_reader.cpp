#include "cpu/weights/tile_reader.hpp"

#include "cpu/vector/elements.hpp"

namespace rocd::impl::cpu {
namespace {

template <class Byte>
ROCD_INLINE Ints widen_bytes(const char* from) {
#if ROCD_HAS_BYTE_LOOKUP
  // GCC would convert a lane at a time.
  return std::bit_cast<Ints>(hn::PromoteTo(
      Tag<int32_t>(), hn::LoadU(NarrowTag<Byte>(), reinterpret_cast<const Byte*>(from))));
#else
  return generate<Ints>([&](int i) { return int32_t{static_cast<Byte>(from[i])}; });
#endif
}

ROCD_INLINE Floats as_floats(Ints v) { return __builtin_convertvector(v, Floats); }

struct Scales {
  Floats scales, minima = Floats{};
};

template <ScaleKind kKind>
ROCD_INLINE Scales load_scales(const char* from) {
  if constexpr (kKind == ScaleKind::kF16AndMinimum) {
    const Floats low = load_real(reinterpret_cast<const F16*>(from));
    const Floats high = load_real(reinterpret_cast<const F16*>(from) + kLanes);
    return {.scales = shuffle(low, high, [](int i) { return 2 * i; }),
            .minima = shuffle(low, high, [](int i) { return 2 * i + 1; })};
  } else if constexpr (kKind == ScaleKind::kFloat16) {
    return {.scales = load_real(reinterpret_cast<const F16*>(from))};
  } else if constexpr (kKind == ScaleKind::kBfloat16) {
    return {.scales = load_real(reinterpret_cast<const BF16*>(from))};
  } else if constexpr (kKind == ScaleKind::kFloat32) {
    return {.scales = load_real(reinterpret_cast<const float*>(from))};
  } else {
    // 2^-127 is subnormal, and 255 has the bits of an infinity.
    const Ints bits = widen_bytes<uint8_t>(from) << 23, is_last = bits == 0x7f800000;
    const Ints whole = bits > 0x400000 ? bits : splat(0x400000);
    if constexpr (kKind == ScaleKind::kPowers)
      return {.scales = std::bit_cast<Floats>(whole | is_last)};
    return {.scales = is_last ? splat(0x1p127f) : std::bit_cast<Floats>(whole) * 0.5f};
  }
}

// Each scale is loaded once, for all the segments that share it.
template <ScaleKind kScales, DetailKind kDetails>
void decode_factors_of(const Tiles& tiles, const char* tile, Span segments, const Factors to) {
  const TileLayout layout = tiles.layout;
  const int shift = tiles.segment_shift();
  Scales own[kParts] = {};
  for (int64_t segment = segments.begin, at = 0; segment < segments.end; ++segment) {
    const int64_t column = segment << shift;
    if (kDetails <= DetailKind::kZeroPoint || segment == segments.begin || column % 256 == 0) {
      const char* scales = tile + layout.scale_offset(column);
      prefetch(scales, layout.tile_bytes);
      ROCD_UNROLL
      for (int part = 0; part < kParts; ++part) {
        own[part] = load_scales<kScales>(scales + int64_t{part} * kLanes * layout.scale_bytes);
      }
    }
    const char* details = tile + layout.detail_offset(column);
    if (kDetails != DetailKind::kNone) prefetch(details, layout.tile_bytes);
    ROCD_UNROLL
    for (int part = 0; part < kParts; ++part, at += kLanes) {
      const char* from = details + part * kLanes * (kDetails == DetailKind::kFactors ? 2 : 1);
      auto [scales, minima] = own[part];
      if constexpr (kDetails == DetailKind::kZeroPoint) {
        store(widen_bytes<uint8_t>(from), to.zero_points + at);
      } else if constexpr (kDetails == DetailKind::kFactor) {
        scales *= as_floats(widen_bytes<int8_t>(from));
      } else if constexpr (kDetails == DetailKind::kFactors) {
        const auto pairs =
            std::bit_cast<Ints>(load_widened(reinterpret_cast<const uint16_t*>(from)));
        scales *= as_floats(pairs & 0xff);
        minima *= -as_floats(pairs >> 8);
      }
      store(scales, to.scales + at);
      if (kScales == ScaleKind::kF16AndMinimum) store(minima, to.minima + at);
    }
  }
}

// Besides none, a kind of scale comes with one kind of detail, but for f16's factors.
template <ScaleKind kScales, DetailKind kDetails = DetailKind::kZeroPoint>
auto factor_decoder(DetailKind details) {
  return details == kDetails ? decode_factors_of<kScales, kDetails>
                             : decode_factors_of<kScales, DetailKind::kNone>;
}

auto factor_decoder(const TileLayout& layout) {
  using enum ScaleKind;
  switch (layout.scales) {
    case kPowers:
      return &decode_factors_of<kPowers, DetailKind::kNone>;
    case kHalvedPowers:
      return &decode_factors_of<kHalvedPowers, DetailKind::kNone>;
    case kF16AndMinimum:
      return factor_decoder<kF16AndMinimum, DetailKind::kFactors>(layout.details);
    case kFloat16:
      return layout.details == DetailKind::kFactor
                 ? decode_factors_of<kFloat16, DetailKind::kFactor>
                 : factor_decoder<kFloat16>(layout.details);
    case kBfloat16:
      return factor_decoder<kBfloat16>(layout.details);
    default:
      return factor_decoder<kFloat32>(layout.details);
  }
}

}  // namespace

void decode_factors(const Tiles& tiles, const char* tile, Span segments, const Factors& to) {
  factor_decoder(tiles.layout)(tiles, tile, segments, to);
}

void decode_columns(const Tiles& tiles, const char* tile, Span columns, const Factors& scratch,
                    Buffer<float> to) {
  const TileLayout& layout = tiles.layout;
  const int shift = tiles.segment_shift();
  decode_factors(tiles, tile, {columns.begin >> shift, ((columns.end - 1) >> shift) + 1}, scratch);
  with_decoder(layout.codes, [&]<CodeKind kCodes>() {
    constexpr int64_t kSliceBytes = int64_t{lines_in_slice(kCodes)} * kLineBytes;
    const SliceDecoder<kCodes> decoder(tiles);
    const char* slice = tile + layout.codes_offset + columns.begin / kSliceColumns * kSliceBytes;
    for (int64_t k = 0; k < columns.size(); k += kSliceColumns, slice += kSliceBytes) {
      // The next tile's turn comes after many rows have been multiplied by this one.
      for (int byte = 0; byte < kSliceBytes; byte += kCacheLine)
        prefetch(slice, layout.tile_bytes + byte);
      for (int64_t lane = 0; lane < kTileHeight; lane += kLanes) {
        const int64_t at = (k >> shift) * kTileHeight + lane;
        const Floats scales = load(scratch.scales + at);
        const Floats minima = layout.has_minimum() ? load(scratch.minima + at) : splat(-0.0f);
        const Buffer<float> rows = to.at(k, lane);
        decoder.decode(slice + 4 * lane, zero_points_at(layout, scratch, at),
                       [&](int column, Floats values) {
                         store(mul_add(values, scales, minima), rows.row(column));
                       });
      }
    }
  });
}

}  // namespace rocd::impl::cpu
