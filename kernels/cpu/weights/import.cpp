#include "cpu/weights/import.hpp"

#include <array>

#include "common/checkpoint.hpp"
#include "cpu/operations.hpp"

namespace rocd::impl::cpu {
namespace {

// The copies tell the compiler that no byte which it writes changes them.
template <rocd_weight_format kFormat>
void import_tile(const rocd_weight_matrix weights, const TileLayout layout, char* out,
                 int64_t expert, int64_t first_row) {
  for (uint32_t first = 0; first < layout.depth; first += kSliceColumns) {
    for (int64_t row = first_row; row < first_row + kTileHeight; ++row) {
      import_slice(weights, kFormat, layout, out, expert, row, first);
    }
  }
}

void import_into(const rocd_weight_matrix& weights, char* out, Team& team) {
  constexpr auto kImporters = []<int... kI>(std::integer_sequence<int, kI...>) {
    return std::array{&import_tile<kI + 1>...};
  }(std::make_integer_sequence<int, kWeightFormatCount>{});
  constexpr double kCyclesPerWeight = 4;

  const TileLayout layout = tile_layout(weights);
  const int64_t groups = weights.has_group_index ? ceil_div(weights.k, weights.group_size) : 0;
  team.run(weights.experts * groups, team.workers_for(volume(weights.experts, groups, weights.k)),
           [&](int64_t item) { order_group(weights, layout, out, item / groups, item % groups); });
  team.run(weights.experts * layout.tiles,
           team.workers_for(volume(weights.experts, weights.n, weights.k, kCyclesPerWeight)),
           [&](int64_t item) {
             kImporters[weights.format - 1](weights, layout, out, item / layout.tiles,
                                            item % layout.tiles * kTileHeight);
           });
}

}  // namespace

Tiles tiles_of(const rocd_weight_matrix& weights, Team& team) {
  Tiles tiles{weights, tile_layout(weights), static_cast<const char*>(weights.imported)};
  if (tiles.data || tiles.layout.codes == CodeKind::kDense) return tiles;
  char* memory = team.shared().take<char>(tiles.layout.bytes);
  import_into(weights, memory, team);
  tiles.data = memory;
  return tiles;
}

void import_weights(const rocd_import_weights_problem& problem, Team& team) {
  import_into(problem.weights, static_cast<char*>(problem.out), team);
}

}  // namespace rocd::impl::cpu
