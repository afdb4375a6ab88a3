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

// Calls decode(memory, place in the Factors) for each vector of rows in each segment. `bytes` are
// those of a row, and there is one for every 2^shift columns.
template <class Decode>
ROCD_INLINE void for_each_vector(const Tiles& tiles, const char* plane, uint32_t shift,
                                 int64_t bytes, Span segments, Decode decode) {
  const int shared = static_cast<int>(shift) - tiles.segment_shift();
  for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
    const char* from = plane + (segment >> shared) * kTileHeight * bytes;
    prefetch(from, kBytesAhead);
    ROCD_UNROLL
    for (int part = 0; part < kParts; ++part) {
      decode(from + part * kLanes * bytes,
             (segment - segments.begin) * kTileHeight + part * kLanes);
    }
  }
}

void decode_scales(const Tiles& tiles, const char* tile, Span segments, const Factors to) {
  const TileLayout& layout = tiles.layout;
  const auto each = [&](auto decode) {
    for_each_vector(tiles, tile, layout.scale_shift, layout.scale_bytes, segments, decode);
  };
  const auto widen = [&]<class T>(T) {
    each([&](const char* from, int64_t at) {
      store(load_real(reinterpret_cast<const T*>(from)), to.scales + at);
    });
  };
  if (layout.has_minimum()) {
    each([&](const char* from, int64_t at) {
      const Floats low = load_real(reinterpret_cast<const F16*>(from));
      const Floats high = load_real(reinterpret_cast<const F16*>(from) + kLanes);
      store(shuffle(low, high, [](int i) { return 2 * i; }), to.scales + at);
      store(shuffle(low, high, [](int i) { return 2 * i + 1; }), to.minima + at);
    });
  } else if (layout.scale_bytes > 1) {
    with_element<float>(static_cast<rocd_type>(layout.scales), widen);
  } else {
    const bool halved = layout.scales == ScaleKind::kHalvedPowers;
    each([&](const char* from, int64_t at) {
      const Ints power = widen_bytes<uint8_t>(from);
      const Floats whole = power == 0 ? splat(0x1p-127f) : std::bit_cast<Floats>(power << 23);
      const Floats last = splat(halved ? 0x1p127f : __builtin_nanf(""));
      store(power == 255 ? last : whole * (halved ? 0.5f : 1.0f), to.scales + at);
    });
  }
}

void decode_details(const Tiles& tiles, const char* tile, Span segments, const Factors to) {
  const TileLayout& layout = tiles.layout;
  const auto each = [&](auto decode) {
    for_each_vector(tiles, tile + layout.details_offset, layout.group_shift, layout.detail_bytes,
                    segments, decode);
  };
  if (layout.details == DetailKind::kZeroPoint) {
    each([&](const char* from, int64_t at) {
      store(widen_bytes<uint8_t>(from), to.zero_points + at);
    });
  } else if (layout.details == DetailKind::kFactor) {
    each([&](const char* from, int64_t at) {
      store(load(to.scales + at) * as_floats(widen_bytes<int8_t>(from)), to.scales + at);
    });
  } else if (layout.details == DetailKind::kFactors) {
    each([&](const char* from, int64_t at) {
      const auto pairs = std::bit_cast<Ints>(load_widened(reinterpret_cast<const uint16_t*>(from)));
      store(load(to.scales + at) * as_floats(pairs & 0xff), to.scales + at);
      store(load(to.minima + at) * -as_floats(pairs >> 8), to.minima + at);
    });
  }
}

}  // namespace

void decode_factors(const Tiles& tiles, const char* tile, Span segments, const Factors& to) {
  decode_scales(tiles, tile, segments, to);
  decode_details(tiles, tile, segments, to);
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
