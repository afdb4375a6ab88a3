// A tensor (..., K) as a matrix.
#pragma once

#include <array>

#include "call.hpp"

namespace rocd::python {

struct Rows {
  int64_t count = 1, stride = 0;
  bool evenly_spaced = true;

  explicit Rows(const rocd_tensor& tensor) {
    for (int dimension = tensor.ndim - 2; dimension >= 0; --dimension) {
      const int64_t size = tensor.shape[dimension], step = stride_of(tensor, dimension);
      if (count == 1) stride = step;
      evenly_spaced = evenly_spaced && (size == 1 || step == count * stride);
      count *= size;
    }
  }
};

// A view, of two dimensions, of another tensor's memory.
struct Matrix {
  std::array<int64_t, 2> shape, strides;
  rocd_tensor tensor;

  Matrix(const rocd_tensor& of, std::array<int64_t, 2> sizes, std::array<int64_t, 2> steps)
      : shape(sizes), strides(steps), tensor(of) {
    tensor.ndim = 2;
    tensor.shape = shape.data();
    tensor.strides = strides.data();
  }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;

  static Matrix rows_of(const rocd_tensor& of) {
    const Rows rows(of);
    return {of, {rows.count, last_size(of)}, {rows.stride, stride_of(of, of.ndim - 1)}};
  }
};

}  // namespace rocd::python
