// From scaled values to their codes in memory: two to a byte, the first in the high nibble. That
// takes two calls, prepare_codes and pack_codes. The second may ask for the values again.
#pragma once

#include <rocm_dispatch/provider.h>

#include "cpu/four_bit/codebook.hpp"
#include "cpu/four_bit/encode.hpp"

namespace rocd::impl::cpu {

#if ROCD_VECTOR_BYTES == 32

// AVX2 looks up bytes fast and floats slowly, so values are compared with the thresholds as 16-bit
// keys. Rounding keeps their order, so only a key that equals a threshold's leaves any doubt.
struct Keys {
  static constexpr int kCellBits = 11;
  static constexpr float kPerUnit = 15 << kCellBits;
  // The index of the key of whatever is not finite, which no scaled number reaches.
  static constexpr int kNotFinite = 15;

  // For cell c or ~c, the threshold to compare with. Those before it are all below the cell, and
  // those after it above.
  uint8_t in_positive[16], in_negative[16];
  uint8_t low_bytes[16], high_bytes[16];
  // A key is rounded a few ulps apart from its value, so no threshold may be halfway between keys.
  bool has_margins = true;

  constexpr explicit Keys(const Codebook& book)
      : in_positive(), in_negative(), low_bytes(), high_bytes() {
    const int count = book.threshold_count();
    const float* thresholds = book.thresholds;
    int keys[16] = {};
    for (int i = 0; i < count; ++i) {
      constexpr float kRounder = 0x1.8p23f;
      keys[i] = static_cast<int>(thresholds[i] * kPerUnit + kRounder - kRounder);
      const double offset = thresholds[i] * double{kPerUnit} - keys[i];
      has_margins = has_margins && offset > -0.48 && offset < 0.48;
      low_bytes[i] = keys[i] & 0xff;
      high_bytes[i] = keys[i] >> 8 & 0xff;
    }
    const auto first_from = [&](int cell) {
      return std::lower_bound(keys, keys + count - 1, cell * (1 << kCellBits)) - keys;
    };
    for (int cell = 0; cell < 16; ++cell) {
      in_positive[cell] = first_from(cell);
      in_negative[cell] = first_from(~cell);
    }
    in_negative[15] = kNotFinite;
    high_bytes[kNotFinite] = 0x80;
  }
};

using Shorts = Vector<int16_t>;

// These saturate, and work within each group of 16 bytes.
ROCD_INLINE Shorts narrow(Ints a, Ints b) {
  return std::bit_cast<Shorts>(
      _mm256_packs_epi32(std::bit_cast<__m256i>(a), std::bit_cast<__m256i>(b)));
}
ROCD_INLINE Bytes narrow(Shorts a, Shorts b) {
  return std::bit_cast<Bytes>(
      _mm256_packs_epi16(std::bit_cast<__m256i>(a), std::bit_cast<__m256i>(b)));
}
ROCD_INLINE Bytes narrow(const Codes& v) { return narrow(narrow(v[0], v[1]), narrow(v[2], v[3])); }

// What prepare_codes wants its values multiplied by. That saves a product, but a sign bit is
// that of the very value that the format specifies, which can underflow.
template <rocd_format_4bit kFormat>
inline constexpr float kPreparedUnit = codebook_of(kFormat).has_sign_bit ? 1 : Keys::kPerUnit;

// The first half of the work on some values. With a sign bit, the keys are those of the magnitudes.
struct Prepared {
  Shorts keys[2];
  Bytes signs;
};

template <rocd_format_4bit kFormat>
ROCD_INLINE Prepared prepare_codes(const Scaled& x) {
  const Scaled searched = searched_for<kFormat>(x);
  const auto key = [&](int w) {
    return std::bit_cast<Ints>(
        _mm256_cvtps_epi32(searched[w] * (Keys::kPerUnit / kPreparedUnit<kFormat>)));
  };
  return {{narrow(key(0), key(1)), narrow(key(2), key(3))},
          !codebook_of(kFormat).has_sign_bit
              ? Bytes{}
              : narrow({x[0] < 0.0f, x[1] < 0.0f, x[2] < 0.0f, x[3] < 0.0f}) & 8};
}

// narrow(count_exceeded(values())), given the keys of those.
template <rocd_format_4bit kFormat, class Values>
ROCD_INLINE Bytes count_by_keys(const Shorts (&keys)[2], Values values) {
  static constexpr Keys kKeys(codebook_of(kFormat));
  if constexpr (!kKeys.has_margins || !has_sparse_thresholds(codebook_of(kFormat))) {
    return narrow(count_exceeded<kFormat>(values()));
  }
  const auto look_up = [](const uint8_t* table, Bytes index) {
    return lookup_bytes(load_in_each_group(table), index);  // 0, for a negative index.
  };
  const Bytes cells = narrow(keys[0] >> Keys::kCellBits, keys[1] >> Keys::kCellBits);
  const Bytes nearest = look_up(kKeys.in_positive, cells) | look_up(kKeys.in_negative, ~cells);
  const Bytes low = look_up(kKeys.low_bytes, nearest);
  const Bytes high = look_up(kKeys.high_bytes, nearest);
  const Shorts limits[] = {std::bit_cast<Shorts>(zip<0>(low, high)),
                           std::bit_cast<Shorts>(zip<1>(low, high))};
  const Shorts ties = (keys[0] == limits[0]) | (keys[1] == limits[1]);
  if (_mm256_movemask_epi8(std::bit_cast<__m256i>(ties)) != 0) [[unlikely]] {
    return narrow(count_exceeded<kFormat>(values()));
  }
  return nearest - narrow(keys[0] > limits[0], keys[1] > limits[1]);
}

template <rocd_format_4bit kFormat, class Values>
ROCD_INLINE void pack_codes(const Prepared& prepared, Values values, uint8_t* to) {
  const auto searched = [&] { return searched_for<kFormat>(values()); };
  Bytes codes = count_by_keys<kFormat>(prepared.keys, searched);
  if constexpr (!is_ascending(codebook_of(kFormat))) {
    codes = lookup_bytes(load_in_each_group(codebook_of(kFormat).codes), codes) | prepared.signs;
  }
  const __m256i pairs =
      _mm256_maddubs_epi16(std::bit_cast<__m256i>(codes), _mm256_set1_epi16(0x0110));
  const auto dealt = std::bit_cast<Vector<uint16_t, 16>>(
      _mm_packus_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1)));
  const auto ordered = shuffle(dealt, dealt, [](int i) { return i / 2 + i % 2 * 4; });
  std::memcpy(to, &ordered, sizeof ordered);
}

#else

template <rocd_format_4bit kFormat>
inline constexpr float kPreparedUnit = 1;

struct Prepared {};

template <rocd_format_4bit kFormat>
Prepared prepare_codes(const Scaled& /*x*/) {
  return {};
}

template <rocd_format_4bit kFormat, class Values>
ROCD_INLINE void pack_codes(Prepared /*nothing*/, Values values, uint8_t* to) {
  const Codes codes = encode_values<kFormat>(values());
  ROCD_UNROLL
  for (int w = 0; w < kWays; w += 2) {
    const Ints even = shuffle(codes[w], codes[w + 1], [](int lane) { return 2 * lane; });
    const Ints odd = shuffle(codes[w], codes[w + 1], [](int lane) { return 2 * lane + 1; });
    store_narrowed(even << 4 | odd, to + w / 2 * kLanes);
  }
}

#endif

}  // namespace rocd::impl::cpu
