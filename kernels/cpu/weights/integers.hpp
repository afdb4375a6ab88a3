// A tile times some rows of a 16-bit x in 16-bit integers, where one instruction does twice as many
// products and a code needs no conversion.
//
// The values of a segment of x share a power of two, so all but the smallest of them are exact.
// What is lost is added up, and a sum is kept only if, at worst, that moves it by less than
// rounding the weights to x's type may: a unit roundoff of the sum of its terms' magnitudes.
#pragma once

#include "cpu/weights/tile_reader.hpp"

namespace rocd::impl::cpu {

inline constexpr int kIntegerPassRows = kHasPairs ? 8 : 4;

// Whether the weights' values are small integers, and this CPU has the instruction.
bool can_use_integers(const TileLayout& layout, rocd_type type);

// Up to kIntegerPassRows rows of x, as the kernel reads them.
class IntegerRows {
 public:
  // What a row has for each segment.
  struct Segment {
    float unit;       // What 1 stands for, times the step of the weights' values.
    int32_t total;    // Of the integers, times minus the zero point if all rows share one.
    float sum;        // Of the values.
    float allowance;  // Its run's worst error so far, for scales of 1, in unit roundoffs.
  };

  IntegerRows() = default;
  IntegerRows(const Tiles& tiles, int64_t rows, Arena& arena)
      : values_(arena.take<int16_t>(rows * tiles.layout.depth)),
        segments_(arena.take<Segment>(rows * tiles.segments())) {}

  // Sets one of `rows`, from values of `type` that are padded with zeros.
  void set(const Tiles& tiles, rocd_type type, int64_t row, int64_t rows, const float* x) const;

  // Writes kTileHeight sums for each row. Returns a bit for each row whose sums cannot be kept.
  uint32_t multiply(const Tiles& tiles, const char* tile, const Factors& factors, int64_t rows,
                    Buffer<float> sums) const;

 private:
  int16_t* values_ = nullptr;  // By eight columns, then by row.
  Segment* segments_ = nullptr;
};

}  // namespace rocd::impl::cpu
