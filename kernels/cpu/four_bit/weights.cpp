#include "cpu/four_bit/weights.hpp"

#include "common/codebooks.hpp"
#include "cpu/four_bit/codebook.hpp"

namespace rocd::impl::cpu {
namespace {

template <class T>
T element(const rocd_vector& vector, int64_t index) {
  return static_cast<const T*>(vector.data)[index * vector.stride];
}

}  // namespace

Weights::Weights(const rocd_packed_4bit& packed)
    : packed_(packed),
      codebook_(codebook_of(packed.format).values),
      block_shift_(std::countr_zero(static_cast<uint64_t>(packed.blocksize))),
      nested_shift_(std::countr_zero(static_cast<uint64_t>(packed.nested_blocksize))) {}

float Weights::scale(int64_t block) const {
  if (packed_.nested_blocksize == 0) return element<float>(packed_.absmax, block);
  const auto mapped = element<float>(packed_.nested_map, element<uint8_t>(packed_.absmax, block));
  return mapped * element<float>(packed_.nested_absmax, block >> nested_shift_) +
         packed_.nested_offset;
}

void Weights::decode_scales(Span blocks, float* __restrict to) const {
  if (packed_.nested_blocksize == 0) {
    return load_row(
        Matrix{packed_.absmax.data, 0, packed_.absmax.stride, ROCD_TYPE_F32}.at(0, blocks.begin),
        blocks.size(), to);
  }
  for (int64_t block = blocks.begin; block < blocks.end;) {
    const int64_t outer = block >> nested_shift_;
    const int64_t end = std::min(blocks.end, (outer + 1) << nested_shift_);
    const auto factor = element<float>(packed_.nested_absmax, outer);
    for (; block < end; ++block) {
      *to++ = element<float>(packed_.nested_map, element<uint8_t>(packed_.absmax, block)) * factor +
              packed_.nested_offset;
    }
  }
}

const float* Weights::scales(Span blocks, float* scratch) const {
  if (packed_.nested_blocksize == 0 && packed_.absmax.stride == 1 &&
      blocks.end + kLanes <= packed_.count >> block_shift_) {
    return static_cast<const float*>(packed_.absmax.data) + blocks.begin;
  }
  decode_scales(blocks, scratch);
  return scratch;
}

void Weights::decode_each(Span values, float* to) const {
  for (int64_t i = values.begin; i < values.end; ++i) {
    const auto pair = element<uint8_t>(packed_.packed, i / 2);
    *to++ = codebook_[i % 2 == 0 ? pair >> 4 : pair & 15] * scale(i >> block_shift_);
  }
}

void Weights::decode(Span values, float* __restrict to) const {
  const Span whole{round_up(values.begin, kLeastBlocksize),
                   round_down(values.end, kLeastBlocksize)};
  if (whole.empty() || packed_.packed.stride != 1) return decode_each(values, to);

  const CodeTable book(codebook_);
  const auto* bytes = static_cast<const uint8_t*>(packed_.packed.data) + whole.begin / 2;
  decode_each({values.begin, whole.begin}, to);
  to += whole.begin - values.begin;
  for (int64_t i = whole.begin; i < whole.end;) {
    const int64_t block = i >> block_shift_;
    const int64_t end = std::min(whole.end, (block + 1) << block_shift_);
    const float factor = scale(block);
    for (; i < end; i += kLeastBlocksize, bytes += kLeastBlocksize / 2, to += kLeastBlocksize)
      book.decode_32(bytes, factor, to);
  }
  decode_each({whole.end, values.end}, to);
}

void Weights::prefetch_run(int64_t first, int64_t count) const {
  for (int64_t i = 0; i < count; i += 2 * kCacheLine)
    prefetch(packed_.packed.data, (first + i) / 2);
  const int64_t scale_bytes = packed_.nested_blocksize == 0 ? 4 : 1;
  for (int64_t byte = 0; byte <= (count >> block_shift_) * scale_bytes; byte += kCacheLine)
    prefetch(packed_.absmax.data, (first >> block_shift_) * scale_bytes + byte);
}

void Weights::decode_block(int64_t row_length, Span rows, Span columns, Buffer<float> to) const {
  if (columns.empty()) return;
  for (int64_t r = 0; r < rows.size(); ++r) {
    const int64_t first = (rows.begin + r) * row_length;
    prefetch_run(first + rows.size() * row_length + columns.begin, columns.size());
    store(Floats{}, to.row(r) + round_down(columns.size() - 1, kLanes));
    decode({first + columns.begin, first + columns.end}, to.row(r));
  }
}

}  // namespace rocd::impl::cpu
