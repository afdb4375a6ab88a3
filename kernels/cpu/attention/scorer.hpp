// The scores of a panel of rows, for prefill and for backward. Lanes run along the rows, so a
// softmax needs no step across lanes, and k is not transposed.
#pragma once

#include "cpu/attention/seen_keys.hpp"
#include "cpu/core/tile.hpp"

namespace rocd::impl::cpu {

// As many rows as a register tile has lanes.
inline constexpr int64_t kPanelRows = kPanelWidth<float>;
inline constexpr int64_t kTileKeys = 96;

// Blocks of (columns, kPanelRows), each the transpose of a panel of rows.
struct Panels {
  float* data;
  int64_t columns;

  static Panels take(Arena& arena, int64_t rows, int64_t columns) {
    return {arena.take<float>(round_up(rows, kPanelRows) * columns), columns};
  }
  Buffer<float> operator[](int64_t index) const {
    return {data + index * columns * kPanelRows, kPanelRows};
  }
  void load(int64_t index, Buffer<float> from, int64_t rows) const {
    load_block(from.matrix().transposed(), columns, rows, (*this)[index]);
  }
};

// Replaces a vector of rows' scores, in a panel, by their terms in the softmax, and brings the
// rows' largest scores and sums up to date. Returns what earlier terms must be multiplied by.
Floats exponentiate(float* scores, int64_t keys, float* maxima, float* sums);

class Scorer {
 public:
  explicit Scorer(Arena& arena);

  // scores (keys, rows) = k (keys, dim) @ queries (dim, rows), capped, biased and masked.
  // `cap_slopes` is as in apply_softcap.
  void score(const Head& head, Span rows, const Sight& sight, Buffer<float> k,
             Buffer<float> queries, Buffer<float> scores, Buffer<float> cap_slopes = {}) const;

 private:
  Buffer<float> addends_by_row_, addends_;
};

}  // namespace rocd::impl::cpu
