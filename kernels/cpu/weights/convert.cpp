// Dequantizing and quantizing.
#include "common/round_to_nearest.hpp"
#include "cpu/operations.hpp"
#include "cpu/weights/import.hpp"

namespace rocd::impl::cpu {
namespace {

constexpr int64_t kDecodedColumns = 256;

// `row` counts through all experts.
Matrix values_row(const rocd_convert_weights_problem& p, rocd_type type, int64_t row) {
  const int64_t own = row - p.first_row;
  return matrix_of(p.values, type, 0, own / p.weights.n).at(own % p.weights.n, 0);
}

struct Decoding {
  Factors factors;
  Buffer<float> by_column, by_row;
};

// `rows` are those of one tile that are wanted.
void dequantize_tile(const rocd_convert_weights_problem& p, rocd_type type, const Tiles& tiles,
                     const Decoding& scratch, int64_t expert, Span rows) {
  const rocd_weight_matrix& w = p.weights;
  const int64_t first = round_down(rows.begin, kTileHeight);
  for (int64_t k = 0; k < w.k; k += kDecodedColumns) {
    const Span columns{k, std::min(k + kDecodedColumns, w.k)};
    if (tiles.layout.codes == CodeKind::kDense) {
      load_block(dense_matrix(w, expert).at(rows.begin, k), rows.size(), columns.size(),
                 scratch.by_row.at(rows.begin - first, 0));
    } else {
      decode_columns(tiles, tiles.at(expert, first), columns, scratch.factors, scratch.by_column);
      load_block(scratch.by_column.matrix().transposed(), kTileHeight, columns.size(),
                 scratch.by_row);
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const Matrix out = values_row(p, type, expert * w.n + row);
      float* values = scratch.by_row.row(row - first);
      if (!w.has_group_index) {
        store_row(values, columns.size(), out.at(0, k));
        continue;
      }
      char* rounded = reinterpret_cast<char*>(scratch.by_column.data);
      const int64_t size = type_bytes(type);
      store_row(values, columns.size(), {rounded, 0, 1, type});
      for (int64_t i = 0; i < columns.size(); ++i) {
        void* to = out.at(0, source_column(w, tiles.layout, tiles.data, expert, k + i)).data;
        size == 2 ? std::memcpy(to, rounded + 2 * i, 2) : std::memcpy(to, rounded + 4 * i, 4);
      }
    }
  }
}

}  // namespace

void dequantize(const rocd_convert_weights_problem& p, rocd_type type, Team& team) {
  const Tiles tiles = tiles_of(p.weights, team);
  const int64_t n = p.weights.n, each = tiles.layout.tiles;
  const auto tile_of = [&](int64_t row) { return row / n * each + row % n / kTileHeight; };
  const int64_t first_tile = tile_of(p.first_row);
  const auto make_scratch = [](Arena& arena) {
    return Decoding{{arena, kDecodedColumns / kSliceColumns},
                    {arena.take<float>(kDecodedColumns * kTileHeight), kTileHeight},
                    take_buffer<float>(arena, kTileHeight, kDecodedColumns)};
  };
  team.run(tile_of(p.first_row + p.rows - 1) - first_tile + 1,
           team.workers_for(volume(p.rows, p.weights.k)), make_scratch,
           [&](const Decoding& scratch, int64_t item) {
             const int64_t expert = (first_tile + item) / each, first = p.first_row - expert * n;
             const Span rows = Span{0, n}.part((first_tile + item) % each, kTileHeight);
             dequantize_tile(p, type, tiles, scratch, expert, rows.within({first, first + p.rows}));
           });
}

void quantize(const rocd_convert_weights_problem& p, rocd_type type, Team& team) {
  constexpr double kCyclesPerValue = 10;
  const rocd_weight_matrix& out = p.weights;
  const auto store_scale = [&](int64_t at, float scale) {
    const Matrix element = Matrix{out.scales.data, 0, 0, out.stored_type}.offset(at);
    float lanes[kLanes] = {scale};
    store_row(lanes, 1, element);
    load_row(element, 1, lanes);
    return lanes[0];
  };
  const int64_t each = ceil_div(out.n, kQuantizedRows);
  team.run(
      out.experts * each, team.workers_for(volume(p.rows, out.k, kCyclesPerValue)),
      [&](Arena& arena) { return take_buffer<float>(arena, kQuantizedRows, out.k); },
      [&](Buffer<float> values, int64_t item) {
        const int64_t expert = item / each;
        const Span rows = Span{0, out.n}.part(item % each, kQuantizedRows);
        load_block(values_row(p, type, expert * out.n + rows.begin), rows.size(), out.k, values);
        const auto read = [&](int64_t row, int64_t k) { return values.row(row - rows.begin)[k]; };
        for (int64_t group = 0; group * out.group_size < out.k; ++group) {
          quantize_group(out, expert, rows.begin, group, read, store_scale);
        }
      });
}

}  // namespace rocd::impl::cpu
