// Decodes 4-bit weights to bf16 in memory.
#include "cpu/four_bit/rounded.hpp"
#include "cpu/pairs/packing.hpp"

namespace rocd::impl::cpu {
namespace {

constexpr int64_t kLongestRun = 1024;

// The 32 values of 16 bytes. The table has them twice, since an index has a fifth bit.
ROCD_INLINE Words look_up_32(const uint8_t* bytes, Halves table) {
  const auto copies = std::bit_cast<Bytes>(_mm512_maskz_broadcast_i32x4(
      0xffff, _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes))));
  const auto spread = std::bit_cast<Halves>(
      lookup_bytes(copies, generate<Bytes>([](int i) { return static_cast<uint8_t>(i / 4); })));
  const auto shifts = generate<Halves>([](int i) { return static_cast<uint16_t>(4 - i % 2 * 4); });
  return look_up_halves(table, spread >> shifts);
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

// Up to kLongestRun values.
void Weights::decode_run(Span values, Pair* to) const {
  const int64_t ends = values.begin | values.end;
  if (ends % kLeastBlocksize == 0 && packed_.packed.stride == 1) {
    const Span blocks{values.begin >> block_shift_, ((values.end - 1) >> block_shift_) + 1};
    float scratch[kLongestRun / kLeastBlocksize + kLanes];
    const float* factors = scales(blocks, scratch);
    if (least_weight_exponent(factors, blocks.size()) > kSubnormalExponent) {
      const bool in_twos = (ends | int64_t{1} << block_shift_) % (2 * kLeastBlocksize) == 0;
      (in_twos
           ? look_up_runs<2>
           : look_up_runs<1>)(static_cast<const uint8_t*>(packed_.packed.data) + values.begin / 2,
                              load(codebook_), factors,
                              values.begin - (blocks.begin << block_shift_), block_shift_,
                              values.size(), to);
      return;
    }
  }
  float decoded[kLongestRun];
  store(Floats{}, decoded + round_down(values.size() - 1, kLanes));
  decode(values, decoded);
  const int least = least_exponent(Buffer<float>{decoded, 0}, 1, values.size());
  round_columns({decoded, 0}, 1, values.size(), least, {to, 0});
}

void Weights::decode_block(int64_t row_length, Span rows, Span columns, Buffer<Pair> to) const {
  for (int64_t r = 0; r < rows.size() && !columns.empty(); ++r) {
    const int64_t first = (rows.begin + r) * row_length + columns.begin;
    prefetch_run(first + rows.size() * row_length, columns.size());
    for (int64_t done = 0; done < columns.size(); done += kLongestRun) {
      const Span run{first + done, first + std::min(done + kLongestRun, columns.size())};
      decode_run(run, to.row(r) + done / 2);
    }
  }
}

}  // namespace rocd::impl::cpu
