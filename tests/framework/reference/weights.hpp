// The values that a checkpoint's tensors stand for, by the formats' own descriptions.
#pragma once

#include <string_view>

#include "framework/reference/reference.hpp"

namespace rocd::reference {

/// A GGUF type's block. Its scales are f16, unless it has none.
struct Block {
  int64_t columns = 0, bytes = 0;
  std::vector<int64_t> scale_offsets;
};

/// Of 0 columns for any other format.
Block block_of(std::string_view format);

/// Views are indexed by expert, and then as stored.
struct Checkpoint {
  std::string_view format;
  int64_t group_size = 1, group_rows = 1;
  View codes, scales, zeros, group_index;

  [[nodiscard]] float value(int64_t expert, int64_t row, int64_t column) const;
};

/// One group, quantized.
struct Group {
  double scale = 0;  ///< As stored.
  int zero_point = 8;
  std::vector<uint32_t> codes;
};

Group quantize_mxfp4(const std::vector<float>& values);
Group quantize_int4(const std::vector<float>& values, Type scale_type, bool symmetric);

}  // namespace rocd::reference
