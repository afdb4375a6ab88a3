#include "cpu/weights/integers.hpp"

#include <array>

namespace rocd::impl::cpu {
namespace {

using Segment = IntegerRows::Segment;

// Added to a table's values, so that they are unsigned like the other codes.
constexpr int kTableBias = 128;

// The minimum's term and the codes' are rounded apart, and may cancel. That is counted as a loss of
// this share of x, at a scale of at least kPerMinimum of the minimum.
constexpr float kPerMinimum = 1.0f / 15, kCancellation = 0x1p-21f;

// Errors are weighed once for each run of this many segments. The magnitudes of the runs' sums
// stand for those of the terms, which are no smaller.
int64_t run_length(const Tiles& tiles) { return ceil_div(tiles.segments(), 16); }

// Adds the products of each lane's two 16-bit halves to its sum.
ROCD_INLINE void accumulate([[maybe_unused]] Ints& sum, [[maybe_unused]] Words a,
                            [[maybe_unused]] Ints b) {
#ifdef __x86_64__
  using Raw = Vector<long long>;
  const auto left = std::bit_cast<Raw>(a), right = std::bit_cast<Raw>(b);
#if ROCD_HAS_PAIRS
  sum = std::bit_cast<Ints>(_mm512_dpwssd_epi32(std::bit_cast<Raw>(sum), left, right));
#elif ROCD_VECTOR_BYTES == 64
  sum += std::bit_cast<Ints>(_mm512_madd_epi16(left, right));
#elif ROCD_VECTOR_BYTES == 32
  sum += std::bit_cast<Ints>(_mm256_madd_epi16(left, right));
#else
  sum += std::bit_cast<Ints>(_mm_madd_epi16(left, right));
#endif
  // Keeps the sum in one register. The compiler would make a tree of the additions, and spill it.
  asm("" : "+v"(sum));
#endif
}

Bytes biased_table(const CodeValues& table) {
  uint8_t bytes[sizeof(Bytes)];
  for (std::size_t i = 0; i < sizeof bytes; ++i) {
    bytes[i] = static_cast<uint8_t>(table.values[i % 16] / table.step + kTableBias);
  }
  return load(bytes);
}

// Columns 4 * quad + odd and two further on, in the halves of each lane.
template <CodeKind kCodes>
ROCD_INLINE Words pairs_of(const char* slice, int quad, int odd, [[maybe_unused]] Bytes table) {
  using Halves = Vector<uint16_t>;
  if constexpr (kCodes == CodeKind::kNibbles) {
    const Halves codes =
        std::bit_cast<Halves>(load_line(slice, quad / 2)) >> (quad % 2 * 4 + odd * 8);
    return std::bit_cast<Words>(codes & 15);
  }
  auto bytes = std::bit_cast<Bytes>(quad_of<kCodes>(slice, quad));
#if ROCD_HAS_BYTE_LOOKUP
  if constexpr (kCodes == CodeKind::kIntegerTable) bytes = lookup_bytes(table, bytes);
#endif
  const auto halves = std::bit_cast<Halves>(bytes);
  return std::bit_cast<Words>(odd != 0 ? halves >> 8 : halves & 0xff);
}

// Vectors that share each broadcast of x.
constexpr int kWide = std::min(kParts, 2);

// What a group has besides its scale.
enum class Offset { kShared, kZeroPoints, kMinima };

// The sums of kWide vectors of a tile's rows with one segment of each row of x.
template <CodeKind kCodes, Offset kOffset, int kRows>
ROCD_INLINE void add_segment(const char* slice, int64_t slices, Bytes table, const Factors& factors,
                             int64_t at, const int16_t* values, const Segment* segment,
                             Floats (*sums)[kRows]) {
  constexpr int64_t kSliceBytes = int64_t{lines_in_slice(kCodes)} * kLineBytes;
  // Or the compiler would keep what the last vectors loaded, on the stack.
  asm("" : "+r"(segment), "+r"(values));
  // VNNI's sums wait for its products, so it needs eight under way, or some of the next segment's.
  constexpr int kChains = kHasPairs && kRows <= 4 ? 2 : 1;
  Ints partial[kChains][kWide][kRows] = {};
  ROCD_UNROLL
  for (int i = 0; i < kWide * kRows; ++i) {
    Ints& start = partial[0][i / kRows][i % kRows] = splat(segment[i % kRows].total);
    if (kOffset == Offset::kZeroPoints)
      start *= load(factors.zero_points + at + i / kRows * kLanes);
  }

  const char* end = slice + slices * kSliceBytes;
  do {
    ROCD_UNROLL
    for (int byte = 0; byte < kSliceBytes; byte += kCacheLine)
      prefetch(slice, kStreamBytesAhead + byte);
    ROCD_UNROLL
    for (int pair = 0; pair < 8; ++pair) {
      Words weights[kWide];
      ROCD_UNROLL
      for (int w = 0; w < kWide; ++w) {
        weights[w] = pairs_of<kCodes>(slice + w * kLanes * 4, pair / 2, pair % 2, table);
      }
      ROCD_UNROLL
      for (int r = 0; r < kRows; ++r) {
        int32_t two = 0;
        std::memcpy(&two, values + (pair / 4 * kRows + r) * 8 + pair % 4 * 2, sizeof two);
        ROCD_UNROLL
        for (int w = 0; w < kWide; ++w)
          accumulate(partial[pair % kChains][w][r], weights[w], splat(two));
      }
    }
    slice += kSliceBytes;
    values += int64_t{kRows} * kSliceColumns;
  } while (slice != end);

  ROCD_UNROLL
  for (int w = 0; w < kWide; ++w, at += kLanes) {
    const Floats scales = load(factors.scales + at);
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) {
      Floats sum = sums[w][r];
      if (kOffset == Offset::kMinima)
        sum = mul_add(load(factors.minima + at), splat(segment[r].sum), sum);
      const Ints whole =
          kChains == 1 ? partial[0][w][r] : partial[0][w][r] + partial[kChains - 1][w][r];
      sums[w][r] = mul_add(__builtin_convertvector(whole, Floats) * segment[r].unit, scales, sum);
    }
  }
}

template <CodeKind kCodes, Offset kOffset, int kRows>
uint32_t multiply_integer_rows(const Tiles& tiles, const char* tile, const Factors& factors,
                               const int16_t* x, const Segment* segment, Buffer<float> out) {
  constexpr int64_t kSliceBytes = int64_t{lines_in_slice(kCodes)} * kLineBytes;
  const Bytes table = kCodes == CodeKind::kIntegerTable
                          ? biased_table(weight_format(tiles.weights.format).table)
                          : Bytes{};
  const int64_t length = (int64_t{1} << tiles.segment_shift()) / kSliceColumns;
  const char* codes = tile + tiles.layout.codes_offset;
  Floats totals[kParts][kRows] = {}, margins[kParts][kRows] = {};

  for (int64_t left = tiles.layout.depth / kSliceColumns, at = 0; left > 0;) {
    Floats sums[kParts][kRows] = {}, largest[kParts] = {};
    for (int64_t run = run_length(tiles); run > 0 && left > 0; --run, left -= length) {
      const int64_t slices = std::min(length, left);
      ROCD_UNROLL
      for (int part = 0; part < kParts; part += kWide) {
        add_segment<kCodes, kOffset, kRows>(codes + part * kLanes * 4, slices, table, factors,
                                            at + part * kLanes, x, segment, sums + part);
      }
      ROCD_UNROLL
      for (int part = 0; part < kParts; ++part, at += kLanes) {
        largest[part] = max_number(abs(load(factors.scales + at)), largest[part]);
        if (kOffset == Offset::kMinima) {
          largest[part] = max_number(abs(load(factors.minima + at)) * kPerMinimum, largest[part]);
        }
      }
      codes += slices * kSliceBytes;
      x += slices * kRows * kSliceColumns;
      segment += kRows;
    }
    ROCD_UNROLL
    for (int i = 0; i < kParts * kRows; ++i) {
      const int part = i / kRows, r = i % kRows;
      totals[part][r] += sums[part][r];
      margins[part][r] +=
          mul_add(largest[part], splat(-segment[r - kRows].allowance), abs(sums[part][r]));
    }
  }

  uint32_t doubtful = 0;
  for (int r = 0; r < kRows; ++r) {
    Ints is_sound = splat(-1);
    for (int part = 0; part < kParts; ++part) {
      store(totals[part][r], out.row(r) + int64_t{part} * kLanes);
      is_sound &= (margins[part][r] >= 0.0f) & (margins[part][r] < __builtin_inff());
    }
    if (fold<1>(is_sound, [](Ints a, Ints b) { return a & b; })[0] == 0) doubtful |= 1U << r;
  }
  return doubtful;
}

template <CodeKind kCodes, Offset kOffset = Offset::kShared>
constexpr auto kIntegerKernels = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&multiply_integer_rows<kCodes, kOffset, kI + 1>...};
}(std::make_integer_sequence<int, kIntegerPassRows>{});

const auto& kernels_for(const TileLayout& layout) {
  using enum CodeKind;
  if (layout.details == DetailKind::kZeroPoint)
    return kIntegerKernels<kNibbles, Offset::kZeroPoints>;
  if (layout.has_minimum()) {
    return layout.codes == kNibbles ? kIntegerKernels<kNibbles, Offset::kMinima>
                                    : kIntegerKernels<kSixBits, Offset::kMinima>;
  }
  return layout.codes == kNibbles   ? kIntegerKernels<kNibbles>
         : layout.codes == kSixBits ? kIntegerKernels<kSixBits>
         : layout.codes == kBytes   ? kIntegerKernels<kBytes>
                                    : kIntegerKernels<kIntegerTable>;
}

// The greatest magnitude of a code's value less its zero point.
float largest_value(const Tiles& tiles) {
  const TileLayout& layout = tiles.layout;
  if (layout.codes == CodeKind::kIntegerTable) {
    return -std::ranges::min(weight_format(tiles.weights.format).table.values);
  }
  if (layout.zero_point != 0 && layout.details != DetailKind::kZeroPoint) {
    return static_cast<float>(layout.zero_point);
  }
  return layout.codes == CodeKind::kNibbles ? 15 : 31;
}

}  // namespace

bool can_use_integers([[maybe_unused]] const TileLayout& layout, [[maybe_unused]] rocd_type type) {
#ifdef __x86_64__
  const CodeKind codes = layout.codes;
  return type != ROCD_TYPE_F32 &&
         (codes == CodeKind::kNibbles || codes == CodeKind::kSixBits || codes == CodeKind::kBytes ||
          (codes == CodeKind::kIntegerTable && ROCD_HAS_BYTE_LOOKUP));
#else
  return false;
#endif
}

void IntegerRows::set(const Tiles& tiles, rocd_type type, int64_t row, int64_t rows,
                      const float* x) const {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  const TileLayout& layout = tiles.layout;
  const float per_roundoff = static_cast<float>(2 << kDataTypes[type].fraction_bits);
  const float allowance = largest_value(tiles) * per_roundoff;
  const float step = weight_format(tiles.weights.format).table.step;
  // The kernel starts from the total times this, or times each row's own zero point.
  const int32_t zero_point = layout.details == DetailKind::kZeroPoint  ? 1
                             : layout.codes == CodeKind::kIntegerTable ? kTableBias
                                                                       : layout.zero_point;
  const int64_t run = run_length(tiles);
  const float cancellation = layout.has_minimum() ? kCancellation : 0;
  float lost_in_run = 0;
  for (int64_t index = 0; index < tiles.segments(); ++index) {
    const Span columns = Span{0, layout.depth}.part(index, int64_t{1} << tiles.segment_shift());
    Floats largest = splat(0x1p-111f);
    for (int64_t k = columns.begin; k < columns.end; k += kLanes) {
      largest = max_number(abs(load(x + k)), largest);
    }
    // No value has enough bits to round up to 2^15 of these.
    const float unit =
        std::bit_cast<float>(std::bit_cast<uint32_t>(max_of_lanes(largest)) & 0x7f800000) *
        0x1p-14f;
    const float per_unit = 1 / unit;

    Floats sum{}, total{}, lost{};  // `lost` is NaN if a value is not finite.
    for (int64_t k = columns.begin; k < columns.end; k += kSliceColumns) {
      uint16_t integers[kSliceColumns];
      ROCD_UNROLL
      for (int i = 0; i < kSliceColumns; i += kLanes) {
        const Floats values = load(x + k + i), shifted = values * per_unit + kRounder;
        sum += values;
        total += shifted - kRounder;
        lost += abs(values - (shifted - kRounder) * unit) + abs(values) * cancellation;
        store_narrowed(std::bit_cast<Ints>(shifted) & 0xffff, integers + i);
      }
      for (int64_t half = 0; half < 2; ++half) {
        Vector<uint16_t, 16> eight;
        std::memcpy(&eight, integers + 8 * half, sizeof eight);
        eight = shuffle(eight, eight, [](int i) { return i / 4 * 4 + i % 4 / 2 + i % 2 * 2; });
        std::memcpy(values_ + ((k / 8 + half) * rows + row) * 8, &eight, sizeof eight);
      }
    }
    lost_in_run = (index % run == 0 ? 0 : lost_in_run) + sum_of_lanes(lost);
    const float whole = sum_of_lanes(total);
    segments_[index * rows + row] = {
        unit * step, __builtin_isfinite(whole) ? -zero_point * static_cast<int32_t>(whole) : 0,
        sum_of_lanes(sum), lost_in_run * allowance};
  }
}

uint32_t IntegerRows::multiply(const Tiles& tiles, const char* tile, const Factors& factors,
                               int64_t rows, Buffer<float> sums) const {
  return kernels_for(tiles.layout)[rows - 1](tiles, tile, factors, values_, segments_, sums);
}

}  // namespace rocd::impl::cpu
