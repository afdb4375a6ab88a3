// A code book held in registers, with the fastest lookup that each instruction set has.
#pragma once

#include "cpu/vector/vector.hpp"

namespace rocd::impl::cpu {

// A chunk is one vector of packed bytes. It decodes to kChunkVectors vectors, in whatever order is
// cheapest, except that lanes 4g to 4g + 3 always come from values 32g to 32g + 31. Those are in
// one block, so one vector of scales serves the whole chunk.
inline constexpr int kChunkVectors = 8;
inline constexpr int kChunkValues = kChunkVectors * kLanes;

#if ROCD_VECTOR_BYTES == 64

// The book is one vector, and a lookup is one permutation.
class CodeTable {
 public:
  explicit CodeTable(const float* values) : values_(load(values)) {}

  // Which value of the chunk arrives in a lane of a vector.
  static constexpr int position(int vector, int lane) { return 8 * lane + (vector ^ 1); }

  template <class Use>
  ROCD_INLINE void decode_chunk(const uint8_t* bytes, Use use) const {
    const auto codes = std::bit_cast<Ints>(load(bytes));
    ROCD_UNROLL
    for (int v = 0; v < kChunkVectors; ++v) use(v, permute(values_, codes >> 4 * v));
  }

  // Each lane is a word of a tile's line. Calls use(column, values) for its eight columns.
  template <class Use>
  ROCD_INLINE void decode_words(Words words, Use use) const {
    ROCD_UNROLL
    for (int column = 0; column < 8; ++column) {
      use(column,
          permute(values_, std::bit_cast<Ints>(words >> (column % 4 * 8 + column / 4 * 4))));
    }
  }

  // Writes 32 scaled values in their own order.
  ROCD_INLINE void decode_32(const uint8_t* bytes, float scale, float* to) const {
    const Ints shifts = generate<Ints>([](int i) { return 4 * (i % 8 ^ 1); });
    ROCD_UNROLL
    for (int half = 0; half < 2; ++half) {
      uint64_t sixteen = 0;
      std::memcpy(&sixteen, bytes + 8 * half, sizeof sixteen);
      const auto words = std::bit_cast<Ints>(splat(sixteen));
      const Ints codes = shuffle(words, words, [](int i) { return i / 4 * 4 + i / 8; }) >> shifts;
      store(permute(values_ * scale, codes), to + kLanes * half);
    }
  }

 private:
  Floats values_;
};

#elif ROCD_HAS_BYTE_LOOKUP

ROCD_INLINE Bytes high_nibbles(Bytes pairs) {
#ifdef __x86_64__
  // x86 cannot shift bytes. Spelling that out lets both nibbles share one mask.
  return std::bit_cast<Bytes>(std::bit_cast<Vector<uint16_t> >(pairs) >> 4) & 15;
#else
  return pairs >> 4;
#endif
}

ROCD_INLINE Bytes load_in_each_group(const uint8_t* from) {
#if ROCD_VECTOR_BYTES == 32
  // GCC would load and then shuffle.
  return std::bit_cast<Bytes>(
      _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
#else
  return load(from);
#endif
}

// Each of a value's four bytes is looked up in a table of its own, and the results are interleaved.
class CodeTable {
 public:
  explicit CodeTable(const float* values) {
    Floats quarters[4];
    for (int q = 0; q < 4; ++q)
      quarters[q] = generate<Floats>([&](int i) { return values[4 * q + i % 4]; });
    for (Floats& quarter : quarters) {
      const auto bytes = std::bit_cast<Bytes>(quarter);
      quarter = std::bit_cast<Floats>(
          shuffle(bytes, bytes, [](int i) { return i / 16 * 16 + i % 4 * 4 + i % 16 / 4; }));
    }
    transpose_groups(quarters);
    for (int b = 0; b < 4; ++b) planes_[b] = std::bit_cast<Bytes>(quarters[b]);
  }

  static constexpr int position(int vector, int lane) {
    return lane / 4 * 32 + 2 * (vector % 4 * 4 + lane % 4) + vector / 4;
  }

  template <class Use>
  ROCD_INLINE void decode_chunk(const uint8_t* bytes, Use use) const {
    const Bytes pairs = load(bytes);
    look_up(high_nibbles(pairs), use);
    look_up(pairs & 15, [&](int v, Floats values) { use(4 + v, values); });
  }

  template <class Use>
  ROCD_INLINE void decode_words(Words words, Use use) const {
    const auto bytes = std::bit_cast<Bytes>(words);
    const Bytes pairs =
        shuffle(bytes, bytes, [](int i) { return i / 16 * 16 + i % 4 * 4 + i % 16 / 4; });
    look_up(pairs & 15, use);
    look_up(high_nibbles(pairs), [&](int v, Floats values) { use(4 + v, values); });
  }

  ROCD_INLINE void decode_32(const uint8_t* bytes, float scale, float* to) const {
    const Bytes pairs = load_in_each_group(bytes);
    const auto write = [&](int v, Floats values) { store(values * scale, to + v * kLanes); };
    if constexpr (kLanes == 4) {
      look_up(zip<0>(pairs >> 4, pairs & 15), write);
      look_up(zip<1>(pairs >> 4, pairs & 15), [&](int v, Floats values) { write(4 + v, values); });
    } else {
      // Of each eight values, the first four go to the lower group and the rest to the upper.
      const Bytes dealt =
          shuffle(pairs, pairs, [](int i) { return i / 16 * 18 + i % 8 / 2 * 4 + i % 2; });
      look_up(zip<0>(high_nibbles(dealt), dealt & 15), write);
    }
  }

 private:
  template <class Use>
  ROCD_INLINE void look_up(Bytes codes, Use use) const {
    Bytes found[4];
    ROCD_UNROLL
    for (int b = 0; b < 4; ++b) found[b] = lookup_bytes(planes_[b], codes);
    const auto join = [&](int first, Bytes low_bytes, Bytes high_bytes) {
      const auto low = std::bit_cast<Vector<uint16_t> >(low_bytes);
      const auto high = std::bit_cast<Vector<uint16_t> >(high_bytes);
      use(first, std::bit_cast<Floats>(zip<0>(low, high)));
      use(first + 1, std::bit_cast<Floats>(zip<1>(low, high)));
    };
    join(0, zip<0>(found[0], found[1]), zip<0>(found[2], found[3]));
    join(2, zip<1>(found[0], found[1]), zip<1>(found[2], found[3]));
  }

  Bytes planes_[4];
};

#else

// SSE2 cannot look up in a register.
class CodeTable {
 public:
  explicit CodeTable(const float* values) : values_(values) {}

  static constexpr int position(int vector, int lane) { return kLanes * vector + lane; }

  template <class Use>
  ROCD_INLINE void decode_chunk(const uint8_t* bytes, Use use) const {
    ROCD_UNROLL
    for (int v = 0; v < kChunkVectors; ++v) {
      const unsigned first = bytes[2 * v];
      const unsigned second = bytes[2 * v + 1];
      use(v, Floats{values_[first >> 4], values_[first & 15], values_[second >> 4],
                    values_[second & 15]});
    }
  }

  template <class Use>
  ROCD_INLINE void decode_words(Words words, Use use) const {
    ROCD_UNROLL
    for (int column = 0; column < 8; ++column) {
      const Words codes = words >> (column % 4 * 8 + column / 4 * 4) & 15;
      use(column, generate<Floats>([&](int lane) { return values_[codes[lane]]; }));
    }
  }

  ROCD_INLINE void decode_32(const uint8_t* bytes, float scale, float* to) const {
    decode_chunk(bytes, [&](int v, Floats values) { store(values * scale, to + v * kLanes); });
  }

 private:
  const float* values_;
};

#endif

}  // namespace rocd::impl::cpu
