// Multiplies a few rows by k or v, which it reads once and in place, a tile of keys at a time. It
// finds each key through a pointer, so pages of any size cost the same as none.
#pragma once

#include "cpu/attention/seen_keys.hpp"

namespace rocd::impl::cpu {

class CacheReader {
 public:
  static constexpr int64_t kTileKeys = SeenKeys::kMostKeys;
  static constexpr int64_t kMostRows = std::max(kLanes, 8);

  // `view` is the problem's k or v.
  CacheReader(const rocd_view& view, rocd_type type, int64_t columns, Arena& arena);

  // Names the tile that `advance` will move to. The products prefetch its start. The first
  // key stands in for those in gaps, which get no weight.
  void announce(const Head& head, const SeenKeys& next);
  void advance(const Head& head);

  // scores (rows, keys) = queries (rows, columns) @ the tile's transpose. Both are used in whole
  // vectors.
  void score(Buffer<float> queries, Buffer<float> scores, int64_t rows) const;
  // sums (rows, columns) += weights (rows, keys) @ the tile. It may overwrite the weights.
  void combine(Buffer<float> weights, Buffer<float> sums, int64_t rows) const;

 private:
  template <class Visit>
  void for_each_part(Visit visit) const;

  const rocd_view& view_;
  int64_t columns_;
  rocd_type type_;
  int64_t in_place_;  // The other columns are copied to staging_.
  Span tile_{0, 0}, next_{0, 0};
  // Each key's address, in the order of reading. Both go on into the next tile.
  const void **lines_, **staged_lines_;
  const void** converted_lines_ = nullptr;  // With FP8: where each key is put as f16.
  Buffer<float> staging_;
  Buffer<float> reordered_;  // Scores or weights, in the order of reading.
};

}  // namespace rocd::impl::cpu
