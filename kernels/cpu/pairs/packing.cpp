#include "cpu/pairs/packing.hpp"

namespace rocd::impl::cpu {
namespace {

// A source is `lines` of `length` pairs. It gives kLanes of them at a time.

// A line is a row of the matrix.
template <bool kContiguous>
struct AlongRows {
  Matrix from;
  int64_t lines, columns, length = ceil_div(columns, 2);

  const BF16* at(int64_t line, int64_t pair) const {
    return static_cast<const BF16*>(from.data) + line * from.row_stride +
           2 * pair * (kContiguous ? 1 : from.column_stride);
  }

  ROCD_INLINE Words read(int64_t line, int64_t pair) const {
    const int64_t left = columns - 2 * pair;
    if constexpr (kContiguous) {
      return left >= 2 * kLanes ? load_pairs(at(line, pair)) : load_pairs(at(line, pair), left);
    }
    BF16 gathered[2 * kLanes] = {};
    for (int64_t i = 0; i < std::min<int64_t>(left, 2 * kLanes); ++i)
      gathered[i] = at(line, pair)[i * from.column_stride];
    return load_pairs(gathered);
  }
};

// A line is two contiguous rows.
struct AcrossRows {
  Matrix from;
  int64_t rows, length, lines = ceil_div(rows, 2);

  const BF16* at(int64_t line, int64_t column) const {
    return static_cast<const BF16*>(from.data) + 2 * line * from.row_stride + column;
  }

  ROCD_INLINE Words read(int64_t line, int64_t column) const {
    const auto mask =
        static_cast<__mmask16>((1U << std::min<int64_t>(length - column, kLanes)) - 1);
    const auto row = [&](const BF16* first) {
      return std::bit_cast<Words>(
          _mm512_maskz_cvtepu16_epi32(0xffff, _mm256_maskz_loadu_epi16(mask, first)));
    };
    const BF16* upper = at(line, column);
    return row(upper) | (2 * line + 1 < rows ? row(upper + from.row_stride) << 16 : Words{});
  }
};

template <class Source>
int copy(const Source source, Buffer<Pair> to) {
  LeastExponent<uint16_t> least;
  for (int64_t line = 0; line < source.lines; ++line) {
    for (int64_t i = 0; i < source.length; i += kLanes) {
      const Words pairs = source.read(line, i);
      least.add(pairs);
      store_pairs(pairs, to.row(line) + i);
    }
  }
  return least.value();
}

template <class Source>
int copy_transposing(const Source source, Buffer<Pair> to) {
  LeastExponent<uint16_t> least;
  const int64_t ahead = (source.at(1, 0) - source.at(0, 0)) * kLanes * int64_t{sizeof(BF16)};
  for (int64_t line = 0; line < source.lines; line += kLanes) {
    for (int64_t i = 0; i < source.length; i += kLanes) {
      Words square[kLanes];
      ROCD_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        square[j] = Words{};
        if (line + j >= source.lines) continue;
        prefetch(source.at(line + j, i), ahead);
        square[j] = source.read(line + j, i);
        least.add(square[j]);
      }
      transpose(square);
      ROCD_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        if (i + j < source.length) store_pairs(square[j], to.row(i + j) + line);
      }
    }
  }
  return least.value();
}

// Calls round(as_bf16), where that is round_to_bf16 for values of this least exponent.
template <class Round>
ROCD_INLINE void with_rounding(int least, Round round) {
  if (least <= kSubnormalExponent) {
    round([](Floats a, Floats b) { return round_to_bf16<true>(a, b); });
  } else {
    round([](Floats a, Floats b) { return round_to_bf16<false>(a, b); });
  }
}

}  // namespace

int pair_columns(const Matrix& from, int64_t rows, int64_t columns, Buffer<Pair> to) {
  if (from.column_stride == 1) return copy(AlongRows<true>{from, rows, columns}, to);
  if (from.row_stride == 1)
    return copy_transposing(AcrossRows{from.transposed(), columns, rows}, to);
  return copy(AlongRows<false>{from, rows, columns}, to);
}

int pair_rows(const Matrix& from, int64_t rows, int64_t columns, Buffer<Pair> to) {
  if (from.column_stride == 1) return copy(AcrossRows{from, rows, columns}, to);
  const Matrix lines = from.transposed();
  if (from.row_stride == 1) return copy_transposing(AlongRows<true>{lines, columns, rows}, to);
  return copy_transposing(AlongRows<false>{lines, columns, rows}, to);
}

void round_columns(Buffer<float> from, int64_t rows, int64_t columns, int least, Buffer<Pair> to) {
  const int64_t whole = round_down(columns, 2 * kLanes);
  const auto rest = static_cast<int32_t>(columns - whole);
  with_rounding(least, [=](auto as_bf16) {
    for (int64_t r = 0; r < rows; ++r) {
      const float* values = from.row(r);
      const auto write = [&](int64_t c, Floats first, Floats second) {
        store_pairs(std::bit_cast<Words>(as_bf16(first, second)), to.row(r) + c / 2);
      };
      for (int64_t c = 0; c < whole; c += 2 * kLanes)
        write(c, load(values + c), load(values + c + kLanes));
      if (rest == 0) continue;
      const auto last = [&](int32_t i) {
        if (i >= rest) return Floats{};
        return lane_numbers() + i < rest ? load(values + whole + i) : Floats{};
      };
      write(whole, last(0), last(kLanes));
    }
  });
}

void round_rows(Buffer<float> from, int64_t rows, int64_t columns, int least, Buffer<Pair> to) {
  with_rounding(least, [=](auto as_bf16) {
    for (int64_t r = 0; r < rows; r += 2) {
      for (int64_t c = 0; c < columns; c += kLanes) {
        const Floats second = r + 1 < rows ? load(from.row(r + 1) + c) : Floats{};
        store_pairs(pair_up(as_bf16(load(from.row(r) + c), second)), to.row(r / 2) + c);
      }
    }
  });
}

int least_exponent(const Matrix& values, int64_t rows, int64_t columns) {
  const AlongRows<true> source{values, rows, columns};
  LeastExponent<uint16_t> least;
  for (int64_t i = 0; i < source.length; i += kLanes) {
    for (int64_t r = 0; r < rows; ++r) least.add(source.read(r, i));
  }
  return least.value();
}

int least_exponent(Buffer<float> values, int64_t rows, int64_t columns) {
  LeastExponent<uint32_t> least;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; c += kLanes)
      least.add(std::bit_cast<Words>(load(values.row(r) + c)));
  }
  return least.value();
}

}  // namespace rocd::impl::cpu
