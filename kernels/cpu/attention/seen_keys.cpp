#include "cpu/attention/seen_keys.hpp"

namespace rocd::impl::cpu {
namespace {

// A byte for each key: whether any row so far sees it, and whether all do so with a bias of 0.
struct Tally {
  uint8_t seen[SeenKeys::kMostKeys], plain[SeenKeys::kMostKeys];
  int64_t keys;

  explicit Tally(int64_t count) : keys(count) {
    std::fill_n(seen, keys, 0);
    std::fill_n(plain, keys, 1);
  }

  void add(const uint8_t* __restrict mask) {
    for (int64_t j = 0, end = keys; j < end; ++j) {
      seen[j] |= mask[j];
      plain[j] = std::min(plain[j], mask[j]);
    }
  }

  template <class Bits>
  void add(const uint8_t* __restrict mask, const Matrix& bias, Bits minus_infinity) {
    const Bits* __restrict bits = static_cast<const Bits*>(bias.data);
    for (int64_t j = 0, end = keys, stride = bias.column_stride; j < end; ++j) {
      const Bits value = bits[j * stride];
      const uint8_t visible = mask[j];
      seen[j] |= value != minus_infinity ? visible : 0;
      plain[j] = std::min<uint8_t>(plain[j], static_cast<Bits>(value << 1) == 0 ? visible : 0);
    }
  }

  void add(const uint8_t* mask, const Matrix& bias) {
    static_assert(kTypeCount == 4, "a new type needs its -inf here");
    if (bias.type == ROCD_TYPE_F32) return add(mask, bias, std::bit_cast<uint32_t>(kMasked));
    add<uint16_t>(mask, bias, bias.type == ROCD_TYPE_F16 ? 0xfc00 : 0xff80);
  }
};

bool is_all(const uint8_t* bytes, Span span) {
  return !std::memchr(bytes + span.begin, 0, span.size());
}

Span without_ends(const uint8_t* bytes, int64_t count) {
  uint8_t any = 0;
  for (int64_t j = 0; j < count; ++j) any |= bytes[j];
  if (any == 0) return {0, 0};
  Span span{0, count};
  while (bytes[span.begin] == 0) ++span.begin;
  while (bytes[span.end - 1] == 0) --span.end;
  return span;
}

}  // namespace

Sight SeenKeys::scan(Span rows, Span keys) {
  const rocd_attention_problem& p = head_.problem();
  const Span whole{0, keys.size()};
  Tally tally(keys.size());
  uint8_t gathered[kMostKeys];
  if (!p.mask.data) std::fill_n(gathered, keys.size(), 1);

  std::pair<int64_t, int64_t> last{-1, -1};
  head_.for_each_row(rows, keys.begin, [&](auto offset_in) {
    const std::pair at{offset_in(p.mask), offset_in(p.bias)};
    const bool is_first = last.first < 0;
    if (std::exchange(last, at) == at) return true;
    const uint8_t* mask = gathered;
    if (p.mask.data) {
      const uint8_t* const row = static_cast<const uint8_t*>(p.mask.data) + at.first;
      if (p.mask.stride[3] == 1) {
        mask = row;
      } else {
        for (int64_t j = 0; j < keys.size(); ++j) gathered[j] = row[j * p.mask.stride[3]];
      }
    }
    if (!p.bias.data) {
      tally.add(mask);
      return true;
    }
    tally.add(mask, matrix_of(p.bias, p.bias_type).offset(at.second));
    // One row settles an ordinary bias.
    return !is_first || !is_all(tally.seen, whole) || is_all(tally.plain, whole);
  });

  const Span span = without_ends(tally.seen, keys.size());
  uint8_t* const seen = seen_ + (keys.begin - tile_.begin);
  for (int64_t j = span.begin; j < span.end; ++j) seen[j] |= tally.seen[j];
  return {{keys.begin + span.begin, keys.begin + span.end}, is_all(tally.plain, span)};
}

void SeenKeys::load(Buffer<float> k, Buffer<float> v) const {
  const rocd_attention_problem& p = head_.problem();
  const auto load_one = [&](const rocd_view& view, int64_t columns, Buffer<float> to) {
    head_.for_each_run(view, span_, [&](const Matrix& run, int64_t offset, int64_t count) {
      load_block(run, count, columns, to.at(offset, 0));
    });
    for_each_gap([&](int64_t j) { clear_block(to.at(j, 0), 1, columns); });
  };
  load_one(p.k, p.dim, k);
  if (v.data != k.data) load_one(p.v, p.dim_v, v);
}

}  // namespace rocd::impl::cpu
