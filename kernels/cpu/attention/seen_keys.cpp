#include "cpu/attention/seen_keys.hpp"

namespace rocd::impl::cpu {
namespace {

// A byte for each key: whether any row so far sees it, and whether all do so with a bias of 0.
struct Tally {
  uint8_t seen[SeenKeys::kMostKeys], plain[SeenKeys::kMostKeys];
};

// The compiler vectorises these two.
void add_mask(const uint8_t* __restrict mask, int64_t keys, Tally* __restrict tally) {
  for (int64_t j = 0; j < keys; ++j) {
    const uint8_t visible = mask[j], plain = tally->plain[j];
    tally->seen[j] |= visible;
    tally->plain[j] = visible < plain ? visible : plain;
  }
}

template <class Bits>
void add_bias(const uint8_t* __restrict mask, const Bits* __restrict bias, int64_t stride,
              Bits minus_infinity, int64_t keys, Tally* __restrict tally) {
  for (int64_t j = 0; j < keys; ++j) {
    const Bits value = bias[j * stride];
    const bool visible = mask[j] != 0;
    tally->seen[j] |= visible & (value != minus_infinity);
    tally->plain[j] &= visible & (static_cast<Bits>(value << 1) == 0);
  }
}

uint32_t bits_of_minus_infinity(rocd_type type) {
  static_assert(kTypeCount == 4, "a new type needs its bits here");
  return type == ROCD_TYPE_F32   ? std::bit_cast<uint32_t>(kMasked)
         : type == ROCD_TYPE_F16 ? 0xfc00
                                 : 0xff80;
}

void add_bias(const uint8_t* mask, const Matrix& bias, int64_t keys, Tally* tally) {
  const uint32_t hiding = bits_of_minus_infinity(bias.type);
  if (bias.type == ROCD_TYPE_F32) {
    return add_bias(mask, static_cast<const uint32_t*>(bias.data), bias.column_stride, hiding, keys,
                    tally);
  }
  add_bias<uint16_t>(mask, static_cast<const uint16_t*>(bias.data), bias.column_stride, hiding,
                     keys, tally);
}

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

// `keys`, without the steps at either end in which every row of `view` is all `hiding`.
Span reach_in(const Head& head, Span rows, Span keys, const rocd_view& view, int64_t width,
              uint32_t hiding) {
  constexpr int64_t kStep = 128;
  Span reach{keys.end, keys.begin};
  int64_t last = -1;
  head.for_each_row(rows, 0, [&](auto offset_in) {
    if (std::exchange(last, offset_in(view)) == offset_in(view)) return true;
    const auto hides = [&](Span step) {
      const char* const first = static_cast<const char*>(view.data) + (last + step.begin) * width;
      return std::memcmp(first, &hiding, width) == 0 &&
             std::memcmp(first, first + width, (step.size() - 1) * width) == 0;
    };
    Span own = keys;
    // Most rows add nothing to the reach so far, which one look at either end shows.
    if (!reach.empty() && (keys.begin == reach.begin || hides({keys.begin, reach.begin})))
      own.begin = reach.begin;
    if (!reach.empty() && (keys.end == reach.end || hides({reach.end, keys.end})))
      own.end = reach.end;
    while (!own.empty() && own.begin < reach.begin && hides(own.part(0, kStep))) own.begin += kStep;
    while (!own.empty() && own.end > reach.end && hides(own.within({own.end - kStep, own.end})))
      own.end -= kStep;
    if (!own.empty()) reach = {std::min(reach.begin, own.begin), std::max(reach.end, own.end)};
    return reach.size() < keys.size();
  });
  return reach;
}

}  // namespace

Span reach_of(const Head& head, Span rows, Span keys) {
  const rocd_attention_problem& p = head.problem();
  keys = keys.within(head.keys_seen_by_any(rows));
  if (p.mask.stride[3] == 1 && !keys.empty()) keys = reach_in(head, rows, keys, p.mask, 1, 0);
  if (p.bias.stride[3] != 1 || keys.empty()) return keys;
  return reach_in(head, rows, keys, p.bias, type_bytes(p.bias_type),
                  bits_of_minus_infinity(p.bias_type));
}

Sight SeenKeys::scan(Span rows, Span keys) {
  const rocd_attention_problem& p = head_.problem();
  const Span whole{0, keys.size()};
  Tally tally;
  std::fill_n(tally.seen, keys.size(), 0);
  std::fill_n(tally.plain, keys.size(), 1);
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
      add_mask(mask, keys.size(), &tally);
      return true;
    }
    add_bias(mask, matrix_of(p.bias, p.bias_type).offset(at.second), keys.size(), &tally);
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
