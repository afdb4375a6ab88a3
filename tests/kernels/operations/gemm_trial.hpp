#pragma once

#include <memory>
#include <optional>

#include "kernels/operations/trial.hpp"

namespace rocd::suite {

enum class Addend { none, separate, out_itself };

/// Operands whose factor is 0 hold NaN, as they must not be read.
struct GemmSpec {
  Type type = Type::f32;
  int64_t m = 16, n = 16, k = 16;
  double alpha = 1, beta = 0;
  Addend c = Addend::none;
  Shape batch;                                     ///< Of `out`.
  std::optional<Shape> batch_a, batch_b, shape_c;  ///< Where they are broadcast.
  Layout layout_a = Layout::dense, layout_b = Layout::dense, layout_out = Layout::dense;
  std::optional<Type> result_type;  ///< Of `c` and `out`.
};

std::unique_ptr<Trial> make_trial(const GemmSpec& spec, uint64_t seed);

}  // namespace rocd::suite
