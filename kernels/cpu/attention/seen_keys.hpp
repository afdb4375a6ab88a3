// What the windows, the mask and the bias leave of a tile of keys.
#pragma once

#include "cpu/attention/head.hpp"

namespace rocd::impl::cpu {

// Bounds on the part of `keys` that the rows see. This follows the rows of a mask or a bias through
// memory, which is several times faster than looking at one hidden tile after another.
Span reach_of(const Head& head, Span rows, Span keys);

// Gathers the keys of one tile that any of the rows it is asked about sees.
class SeenKeys {
 public:
  static constexpr int64_t kMostKeys = 256;

  SeenKeys(const Head& head, Span tile)
      : head_(head),
        tile_(tile),
        span_{tile.end, tile.begin},
        scans_(head.problem().mask.data || head.problem().bias.data) {
    if (scans_) std::fill_n(seen_, tile.size(), 0);
  }

  Sight look(Span rows, Span reach) {
    Sight sight{tile_.within(reach)};
    if (scans_ && !sight.keys.empty()) sight = scan(rows, sight.keys);
    if (!sight.keys.empty()) {
      span_ = {std::min(span_.begin, sight.keys.begin), std::max(span_.end, sight.keys.end)};
    }
    return sight;
  }

  // From the first to the last.
  Span span() const { return span_; }

  // Calls visit(offset in the span) for each key in it that no row sees. Those may hold NaN.
  template <class Visit>
  void for_each_gap(Visit visit) const {
    const uint8_t* const seen = seen_ + (span_.begin - tile_.begin);
    if (!scans_ || !std::memchr(seen, 0, span_.size())) return;
    for (int64_t j = 0; j < span_.size(); ++j) {
      if (seen[j] == 0) visit(j);
    }
  }

  // The span's rows of k and v, with zeros in the gaps. `v` may be `k`, if it is a view of it.
  void load(Buffer<float> k, Buffer<float> v) const;

 private:
  Sight scan(Span rows, Span keys);

  const Head& head_;
  Span tile_, span_;
  bool scans_;
  uint8_t seen_[kMostKeys];
};

}  // namespace rocd::impl::cpu
