// Decodes 4-bit weights to bf16: a block's 16 possible values are rounded once, then looked up.
#include "cpu/four_bit/weights.hpp"
#include "cpu/pairs/products.hpp"

namespace rocd::impl::cpu {
namespace {

// No code stands for less than 2^-8, other than zero.
constexpr int kLeastCodeExponent = -8;

// The 32 values of 16 bytes. The table has them twice, since an index has a fifth bit.
ROCD_INLINE Words look_up_32(const uint8_t* bytes, Halves table) {
  const auto copies = std::bit_cast<Bytes>(_mm512_maskz_broadcast_i32x4(
      0xffff, _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes))));
  const auto spread = std::bit_cast<Halves>(
      lookup_bytes(copies, generate<Bytes>([](int i) { return static_cast<uint8_t>(i / 4); })));
  const auto shifts = generate<Halves>([](int i) { return static_cast<uint16_t>(4 - i % 2 * 4); });
  return std::bit_cast<Words>(_mm512_permutexvar_epi16(std::bit_cast<__m512i>(spread >> shifts),
                                                       std::bit_cast<__m512i>(table)));
}

// Each scale serves kRuns runs of 32 values.
template <int kRuns>
void look_up_runs(const uint8_t* bytes, Floats book, const float* scales, int64_t first, int shift,
                  int64_t count, Pair* to) {
  for (int64_t i = first; i < first + count; i += kRuns * kLeastBlocksize) {
    const Floats values = book * scales[i >> shift];
    const Halves table = round_to_bf16<false>(values, values);
    ROCD_UNROLL
    for (int run = 0; run < kRuns; ++run, bytes += kLeastBlocksize / 2, to += kLanes)
      store_pairs(look_up_32(bytes, table), to);
  }
}

}  // namespace

// Up to kPairDotDepth values.
int Weights::decode_run(Span values, Pair* to) const {
  const int64_t ends = values.begin | values.end;
  if (ends % kLeastBlocksize == 0 && packed_.packed.stride == 1) {
    const Span blocks{values.begin >> block_shift_, ((values.end - 1) >> block_shift_) + 1};
    float scratch[kPairDotDepth / kLeastBlocksize + kLanes];
    const float* factors = scales(blocks, scratch);
    LeastExponent<uint32_t> of_scales;
    for (int32_t i = 0; i < blocks.size(); i += kLanes) {
      const Ints is_own = lane_numbers() + i < static_cast<int32_t>(blocks.size());
      of_scales.add(std::bit_cast<Words>(is_own ? load(factors + i) : Floats{}));
    }
    if (const int least = of_scales.value() + kLeastCodeExponent; least > kSubnormalExponent) {
      const bool in_twos = (ends | int64_t{1} << block_shift_) % (2 * kLeastBlocksize) == 0;
      (in_twos
           ? look_up_runs<2>
           : look_up_runs<1>)(static_cast<const uint8_t*>(packed_.packed.data) + values.begin / 2,
                              load(codebook_), factors,
                              values.begin - (blocks.begin << block_shift_), block_shift_,
                              values.size(), to);
      return least;
    }
  }
  float decoded[kPairDotDepth];
  store(Floats{}, decoded + round_down(values.size() - 1, kLanes));
  decode(values, decoded);
  const int least = least_exponent({decoded, 0}, 1, values.size());
  round_columns({decoded, 0}, 1, values.size(), least, {to, 0});
  return least;
}

int Weights::decode_block(int64_t row_length, Span rows, Span columns, Buffer<Pair> to) const {
  int least = kNoExponent;
  for (int64_t r = 0; r < rows.size() && !columns.empty(); ++r) {
    const int64_t first = (rows.begin + r) * row_length + columns.begin;
    prefetch_run(first + rows.size() * row_length, columns.size());
    least = std::min(least, decode_run({first, first + columns.size()}, to.row(r)));
  }
  return least;
}

}  // namespace rocd::impl::cpu
