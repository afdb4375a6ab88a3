#include "cpu/four_bit/rounded.hpp"

#include <array>

#include "cpu/four_bit/fused_driver.hpp"

namespace rocd::impl::cpu {
namespace {

static_assert(kChunkValues == 2 * kLeastRoundedBlock);

// Rows of x in one pass, and values of x that stay in the first-level cache.
constexpr int kPassRows = 6;
constexpr int64_t kCachedValues = 16384;

// Half w of vector v is value 4w + (v ^ 1) of the chunk, as are the nibbles of a 16-bit word.
struct ChunkOfPairs {
  static constexpr int kVectors = kChunkVectors / 2;

  static void arrange(const float* chunk, float* to, int64_t stride) {
    const auto quarter = [&](int64_t q) {
      return round_to_bf16<true>(load(chunk + 2 * q * kLanes), load(chunk + (2 * q + 1) * kLanes));
    };
    const Halves quarters[] = {quarter(0), quarter(1), quarter(2), quarter(3)};
    [&]<int... kV>(std::integer_sequence<int, kV...>) {
      (store(std::bit_cast<Floats>(gather<kV>(quarters)), to + kV * stride), ...);
    }(std::make_integer_sequence<int, kVectors>{});
  }

  template <int kVector>
  static ROCD_INLINE Halves gather(const Halves (&quarters)[4]) {
    const auto pick = [](int i) { return i % 16 * 4 + (kVector ^ 1); };
    return shuffle(shuffle(quarters[0], quarters[1], pick), shuffle(quarters[2], quarters[3], pick),
                   [](int i) { return i < 16 ? i : i + 32; });
  }
};

// The sums of kRows rows of x with some neighbouring lines, which share each load of x.
template <bool kKeepsSubnormals, int kRows>
class RoundedTile {
 public:
  static constexpr int kCount = kRows <= 4 ? 4 : 3;

  // Beyond the last line, that one is repeated.
  ROCD_INLINE RoundedTile(const Lines& lines, int64_t first_line)
      : book_(load(lines.weights.codebook())), shift_(lines.weights.block_shift()) {
    ROCD_UNROLL
    for (int j = 0; j < kCount; ++j) {
      const Lines own = lines.only(std::min(first_line + j, lines.count - 1));
      bytes_[j] = own.bytes;
      scales_[j] = own.scales;
    }
  }

  // `depth` starts at a chunk, and ends at one or halfway through.
  ROCD_INLINE void add(Span depth, const float* x, int64_t ahead) {
    int64_t i = depth.begin;
    ROCD_UNROLL
    for (int j = 0; j < kCount; ++j) tables_[j] = table_at(j, i);
    for (; i + kChunkValues <= depth.end; i += kChunkValues) {
      add_chunk(i, x, [&](const uint8_t* bytes) { return load_pairs(bytes); });
      ROCD_UNROLL
      for (const uint8_t* bytes : bytes_) prefetch(bytes + i / 2, ahead);
    }
    if (i == depth.end) return;
    ROCD_UNROLL
    for (int j = 0; j < kCount; ++j) tables_[j] = table(scales_[j][i >> shift_], 0);
    add_chunk(i, x, [](const uint8_t* bytes) { return load_pairs(bytes, kLeastRoundedBlock / 4); });
  }

  ROCD_INLINE void add_to(Buffer<float> out) const {
    ROCD_UNROLL
    for (int r = 0; r < kRows; ++r) add_four_sums(sums_[r], out.row(r));
  }

 private:
  // A chunk's first block and then its second, which an index's fifth bit picks.
  ROCD_INLINE Halves table(float first, float second) const {
    return round_to_bf16<kKeepsSubnormals>(book_ * first, book_ * second);
  }

  // Past a line's end this reads the scales' spare vector.
  ROCD_INLINE Halves table_at(int line, int64_t i) const {
    return table(scales_[line][i >> shift_], scales_[line][(i + kLeastRoundedBlock) >> shift_]);
  }

  // Makes the next chunk's tables early, as it would otherwise wait for them.
  template <class Read>
  ROCD_INLINE void add_chunk(int64_t i, const float* x, Read read) {
    constexpr int kVectors = ChunkOfPairs::kVectors;
    const auto blocks = generate<Halves>([](int w) { return static_cast<uint16_t>(w & 16); });
    x += i / 2 * kRows;
    ROCD_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Words weights[kCount];
      ROCD_UNROLL
      for (int j = 0; j < kCount; ++j) {
        const auto codes = std::bit_cast<Halves>(read(bytes_[j] + i / 2));
        weights[j] = look_up_halves(tables_[j], (codes >> 4 * v & 15) | blocks);
        if (v == kVectors - 1) tables_[j] = table_at(j, i + kChunkValues);
      }
      ROCD_UNROLL
      for (int r = 0; r < kRows; ++r, x += kLanes) {
        const Words factors = in_register(load_pairs(x));
        ROCD_UNROLL
        for (int j = 0; j < kCount; ++j)
          sums_[r][j] = add_products<kKeepsSubnormals>(weights[j], factors, sums_[r][j]);
      }
    }
  }

  Floats book_;
  Floats sums_[kRows][4] = {};
  Halves tables_[kCount];
  const uint8_t* bytes_[kCount];
  const float* scales_[kCount];
  int shift_;
};

template <bool kKeepsSubnormals, int kRows>
void add_rounded_lines(const Lines& lines, const float* x, Buffer<float> out) {
  using Tile = RoundedTile<kKeepsSubnormals, kRows>;
  static_assert(kLines % Tile::kCount == 0);
  constexpr int64_t kDepth = kCachedValues / std::bit_ceil<unsigned>(kRows);
  const int64_t ahead = lines.bytes_ahead();
  for (int64_t part = 0; part * kDepth < lines.k; ++part) {
    for (int64_t line = 0; line < lines.count; line += Tile::kCount) {
      Tile tile(lines, line);
      tile.add(Span{0, lines.k}.part(part, kDepth), x, ahead);
      tile.add_to(out.at(0, line));
    }
  }
}

template <bool kKeepsSubnormals>
constexpr auto kAddRoundedLines = []<int... kI>(std::integer_sequence<int, kI...>) {
  return std::array{&add_rounded_lines<kKeepsSubnormals, kI + 1>...};
}(std::make_integer_sequence<int, kPassRows>{});

class Rounded {
 public:
  Rounded(const Product& p, Arena& arena)
      : p_(p), x_(p, kPassRows, arena), least_x_(arena.take<int>(p.m)) {}

  void arrange(int64_t row) const {
    LeastExponent<uint32_t> least;
    x_.fill(p_, row, [&](const float* chunk, int64_t, float* to, int64_t stride) {
      for (int i = 0; i < kChunkValues; i += kLanes) least.add(load_pairs(chunk + i));
      ChunkOfPairs::arrange(chunk, to, stride);
    });
    least_x_[row] = least.value();
  }

  void add(const Lines& lines, int64_t /*column*/, Buffer<float> sums, const Scratch&) const {
    const int least_w = least_weight_exponent(lines.scales, lines.count * lines.blocks());
    const bool keeps_subnormals =
        may_underflow(*std::min_element(least_x_, least_x_ + p_.m), least_w);
    const auto& kernels = keeps_subnormals ? kAddRoundedLines<true> : kAddRoundedLines<false>;
    for (int64_t pass = 0; pass < x_.passes(); ++pass) {
      const Span rows = x_.rows_of(pass);
      kernels[rows.size() - 1](lines, x_.data_of(pass), sums.at(rows.begin, 0));
    }
  }

 private:
  const Product& p_;
  Arranged<ChunkOfPairs> x_;
  int* least_x_;
};

}  // namespace

void multiply_rounded(const Product& product, const uint8_t* bytes, Team& team) {
  multiply_by<Rounded>(product, bytes, team);
}

}  // namespace rocd::impl::cpu
