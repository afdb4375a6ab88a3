// What a format and its sizes imply for the tensors of a checkpoint.
#pragma once

#include <array>

#include "common/tiles.hpp"
#include "ops/types.hpp"

namespace rocd::impl {

/// Of formats 1, 2 and so on.
inline constexpr auto kWeightFormatNames = [] {
  std::array<const char*, kWeightFormatCount> names{};
  for (int row = 0; row < kWeightFormatCount; ++row) names[row] = kWeightFormats[row].name;
  return names;
}();

/// Of one expert.
struct StoredShape {
  int rank = 0;  ///< 0 if the format has no such tensor.
  int64_t sizes[3] = {};
  const char* meaning = "";
};

struct CheckpointShapes {
  const DataType* codes_type;  ///< Null if it is any float type.
  StoredShape codes, scales, zeros, group_index;
  bool needs_zeros = false;
};

/// All but the tensors and what they tell. Throws ROCD_INVALID_ARGUMENT.
rocd_weight_matrix read_geometry(const rocd_weights& given);
CheckpointShapes checkpoint_shapes(const rocd_weight_matrix& weights);

/// What must be known of imported weights besides their geometry, as rocd_weights.layout.
int64_t layout_number(const rocd_weight_matrix& weights);
/// Its inverse. Throws ROCD_INVALID_ARGUMENT.
void read_layout_number(int64_t layout, rocd_weight_matrix& weights);
constexpr bool tells_group_index(int64_t layout) { return (layout >> 21 & 1) != 0; }

// For contents that the host can read. Both throw ROCD_INVALID_ARGUMENT.
void check_group_index(const rocd_weight_matrix& weights);
void check_experts(const rocd_matmul_quantized_problem& problem);

/// Of any of the operations on weights.
inline const rocd_weight_matrix& weights_of(const rocd_problem& problem) {
  return problem.as.import_weights.weights;  // Each starts with them.
}

}  // namespace rocd::impl
