// A random checkpoint, the values that it stands for, and its import.
#pragma once

#include "ops/known_call.hpp"

namespace rocd::impl::known {

struct WeightsShape {
  rocd_weight_format format;
  int64_t n, k;
  int64_t group_size = 0;
  int32_t stored_type = ROCD_TYPE_F16;  ///< Where the format leaves it open.
  int64_t experts = 0;
  bool group_index = false;
  bool imported = true;
};

class WorkedWeights {
 public:
  /// A tensor of the checkpoint, which is absent if it has no type.
  struct Stored {
    const DataType* type = nullptr;
    Dims shape;
    std::vector<char> bytes;

    [[nodiscard]] Values values() const;
  };

  WorkedWeights(Builder& builder, const WeightsShape& shape);

  Weights sizes;  ///< With no tensors.
  Stored codes, scales, zeros, group_index, imported;
  Values values;  ///< (expert, row, column)

  /// In the form that the shape asks for.
  [[nodiscard]] std::function<Weights(Block)> place(Builder& builder) const;

 private:
  void draw(Builder& builder);
  void decode(const rocd_weight_matrix& weights);
  void import(const rocd_weight_matrix& weights);

  WeightsShape shape_;
};

}  // namespace rocd::impl::known
