#pragma once

#include "cpu/core/team.hpp"
#include "cpu/weights/tile_reader.hpp"

namespace rocd::impl::cpu {

// A checkpoint is first imported into the workspace. Dense weights stay where they are.
Tiles tiles_of(const rocd_weight_matrix& weights, Team& team);

inline Matrix dense_matrix(const rocd_weight_matrix& weights, int64_t expert) {
  const rocd_view& codes = weights.codes;
  return Matrix{codes.data, codes.stride[1], codes.stride[2], weights.stored_type}.offset(
      expert * codes.stride[0]);
}

}  // namespace rocd::impl::cpu
