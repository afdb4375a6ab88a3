#include "ops/weights/geometry.hpp"

#include <algorithm>
#include <vector>

#include "common/checkpoint.hpp"
#include "support/error.hpp"

namespace rocd::impl {
namespace {

/// Kernels count rows and columns in 32 bits, and the bytes of any format must fit a tensor.
constexpr int64_t kMostOfEachSize = int64_t{1} << 30;
constexpr double kMostWeights = 0x1p48;

void read_groups(const rocd_weights& given, rocd_weight_matrix& weights) {
  const WeightFormat& format = weight_format(given.format);
  if (given.group_rows < 0 || (given.group_rows > 1 && given.format != ROCD_WEIGHTS_FP8)) {
    reject("group_rows is {}; it must be {}", given.group_rows,
           given.format == ROCD_WEIGHTS_FP8 ? "0 or more" : text("absent for {}", format.name));
  }
  weights.group_rows = std::clamp<int64_t>(given.group_rows, 1, std::max<int64_t>(given.n, 1));

  const int64_t size = given.group_size;
  if (format.group != 0) {
    if (size != 0 && size != format.group) {
      reject("group_size is {}, but {} has groups of {}", size, format.name, format.group);
    }
    if (const int block = std::max(format.block, format.group); given.k % block != 0) {
      reject("K is {}, which is not a multiple of {}'s block of {}", given.k, format.name, block);
    }
    weights.group_size = format.group;
  } else if (size == 0 || size == -1 || size >= given.k) {
    weights.group_size = std::max<int64_t>(given.k, 1);
  } else if (size > 0 && size % kSliceColumns == 0) {
    weights.group_size = size;
  } else {
    reject("group_size is {}; it must be a multiple of {}, or all of K = {}", size, kSliceColumns,
           given.k);
  }
}

}  // namespace

rocd_weight_matrix read_geometry(const rocd_weights& given) {
  if (given.format < 1 || given.format > kWeightFormatCount) {
    reject("format is {}; it must be a ROCD_WEIGHTS_* value, from 1 to {}: {}", given.format,
           kWeightFormatCount, join({kWeightFormatNames.begin(), kWeightFormatNames.end()}));
  }
  double count = 1;
  for (const auto& [name, size] :
       {std::pair("expert_count", given.expert_count), {"n", given.n}, {"k", given.k}}) {
    if (size < 0 || size >= kMostOfEachSize) {
      reject("the weights' {} is {}; it must be from 0 to {}", name, size, kMostOfEachSize - 1);
    }
    count *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (count > kMostWeights) reject("there are {} weights; the limit is {}", count, kMostWeights);
  rocd_weight_matrix weights{.format = given.format,
                             .experts = std::max<int64_t>(given.expert_count, 1),
                             .n = given.n,
                             .k = given.k};
  read_groups(given, weights);
  return weights;
}

CheckpointShapes checkpoint_shapes(const rocd_weight_matrix& weights) {
  const WeightFormat& format = weight_format(weights.format);
  const int64_t n = weights.n, k = weights.k, groups = ceil_div(k, weights.group_size);
  if (format.block != 0) {
    return {&kU8, {2, {n, k / format.block * format.block_bytes}, "(N, bytes of a row)"}};
  }
  const StoredShape by_row{2, {n, groups}, "(N, groups)"}, by_group{2, {groups, n}, "(groups, N)"};
  const StoredShape zeros{2, {groups, ceil_div(n, 8)}, "(groups, N/8)"}, index{1, {k}, "(K)"};
  static_assert(kWeightFormatCount == 20, "a new format that has no blocks needs a case here");
  switch (weights.format) {
    case ROCD_WEIGHTS_AWQ:
      return {&kI32, {2, {k, ceil_div(n, 8)}, "(K, N/8)"}, by_group, zeros, {}, true};
    case ROCD_WEIGHTS_GPTQ:
    case ROCD_WEIGHTS_GPTQ_V2:
      return {&kI32, {2, {ceil_div(k, 8), n}, "(K/8, N)"}, by_group, zeros, index, true};
    case ROCD_WEIGHTS_PACK_QUANTIZED:
      return {&kI32,
              {2, {n, ceil_div(k, 8)}, "(N, K/8)"},
              by_row,
              {2, {ceil_div(n, 8), groups}, "(N/8, groups)"},
              index};
    case ROCD_WEIGHTS_MXFP4:
      return {&kU8, {3, {n, groups, 16}, "(N, K/32, 16)"}, by_row};
    case ROCD_WEIGHTS_FP8:
      return {&kE4m3,
              {2, {n, k}, "(N, K)"},
              {2, {ceil_div(n, weights.group_rows), groups}, "(blocks of rows, of columns)"}};
    case ROCD_WEIGHTS_NF4:
    case ROCD_WEIGHTS_FP4:
      return {&kU8, {2, {n, ceil_div(k, 2)}, "(N, K/2)"}, by_row};
    default:
      return {nullptr, {2, {n, k}, "(N, K)"}};
  }
}

int64_t layout_number(const rocd_weight_matrix& weights) {
  return kLayoutVersion | weights.format << 8 | (weights.stored_type + 1) << 16 |
         weights.has_zeros << 20 | weights.has_group_index << 21 |
         // Padding can hide another group size from the count of bytes.
         int64_t{tile_layout(weights).group_shift} << 24;
}

void read_layout_number(int64_t layout, rocd_weight_matrix& weights) {
  const CheckpointShapes shapes = checkpoint_shapes(weights);
  const int type = static_cast<int>(layout >> 16 & 15) - 1;
  const bool is_float = type >= ROCD_TYPE_F32 && type <= ROCD_TYPE_BF16;
  if (weights.format == ROCD_WEIGHTS_MXFP4 || (weights.format == ROCD_WEIGHTS_FP8 && !is_float)) {
    weights.stored_type = ROCD_TYPE_E8M0;
  } else if (weight_format(weights.format).block == 0) {
    weights.stored_type = is_float ? type : ROCD_TYPE_F32;
  }
  weights.has_zeros = shapes.needs_zeros || (shapes.zeros.rank != 0 && (layout >> 20 & 1) != 0);
  weights.has_group_index = shapes.group_index.rank != 0 && tells_group_index(layout);
  if (layout == layout_number(weights)) return;
  reject(
      "layout is {}, which rocd_imported_size does not give for {} in groups of {}; it gives "
      "numbers such as {}",
      layout, weight_format(weights.format).name, weights.group_size, layout_number(weights));
}

void check_group_index(const rocd_weight_matrix& weights) {
  const int64_t groups = ceil_div(weights.k, weights.group_size);
  for (int64_t expert = 0; expert < weights.experts; ++expert) {
    std::vector<int64_t> counts(groups);
    for (int64_t k = 0; k < weights.k; ++k) {
      const int32_t group = stored<int32_t>(weights.group_index, expert, k);
      if (group < 0 || group >= groups) {
        reject("group_index[{}] is {}, but there are {} groups", expert * weights.k + k, group,
               groups);
      }
      ++counts[group];
    }
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t size = std::min(weights.group_size, weights.k - group * weights.group_size);
      if (counts[group] == size) continue;
      reject("group_index gives group {} {} columns; it must have {}", group, counts[group], size);
    }
  }
}

void check_experts(const rocd_matmul_quantized_problem& problem) {
  for (int64_t row = 0; row < problem.m; ++row) {
    for (int64_t pick = 0; pick < problem.picks; ++pick) {
      const int32_t expert = stored<int32_t>(problem.experts, 0, row, pick);
      if (expert >= -1 && expert < problem.weights.experts) continue;
      reject("experts[{}, {}] is {}; it must be from -1 to {}", row, pick, expert,
             problem.weights.experts - 1);
    }
  }
}

}  // namespace rocd::impl
