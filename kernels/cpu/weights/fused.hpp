// A tile times a few rows of x in f32: codes go from memory straight into the sums.
#pragma once

#include "cpu/weights/tile_reader.hpp"

namespace rocd::impl::cpu {

inline constexpr int kMostFusedRows = 4;

// Writes kTileHeight sums for each row. `factors` are all the tile's, and x is padded with zeros.
void multiply_in_floats(const Tiles& tiles, const char* tile, const Factors& factors,
                        Buffer<float> x, int64_t rows, Buffer<float> sums);

}  // namespace rocd::impl::cpu
