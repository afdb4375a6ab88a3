// Moves blocks between operands, of any type and strides, and the dense buffers of the kernels.
#pragma once

#include <rocm_dispatch/provider.h>

#include <type_traits>

#include "common/types.hpp"
#include "cpu/core/arena.hpp"
#include "cpu/vector/types.hpp"

namespace rocd::impl::cpu {

// Part of an operand. Strides are in elements.
struct Matrix {
  void* data;
  int64_t row_stride, column_stride;
  rocd_type type;

  Matrix offset(int64_t elements) const {
    return {displaced(data, elements * type_bytes(type)), row_stride, column_stride, type};
  }
  Matrix at(int64_t row, int64_t column) const {
    return offset(row * row_stride + column * column_stride);
  }
  Matrix transposed() const { return {data, column_stride, row_stride, type}; }
};

// A matrix that is read once from memory. What lies `ahead` bytes on from each element is needed
// soon after it, and the kernels prefetch that as they go.
struct Stream {
  Matrix matrix;
  int64_t ahead = 0;

  static Stream by_rows(const Matrix& matrix, int64_t rows_ahead) {
    return {matrix, rows_ahead * matrix.row_stride * type_bytes(matrix.type)};
  }
  Stream at(int64_t row, int64_t column) const { return {matrix.at(row, column), ahead}; }
};

// The last two dimensions of `view`, at the given indices of the first two.
inline Matrix matrix_of(const rocd_view& view, rocd_type type, int64_t outer = 0,
                        int64_t inner = 0) {
  const Matrix first{view.data, view.stride[2], view.stride[3], type};
  return first.offset(outer * view.stride[0] + inner * view.stride[1]);
}

// Rows of f32 or f64 in the workspace, each with room for a whole number of vectors.
template <class Real>
struct Buffer {
  Real* data;
  int64_t stride;

  Real* row(int64_t index) const { return data + index * stride; }
  Buffer at(int64_t index, int64_t column) const { return {row(index) + column, stride}; }
  Matrix matrix() const {
    return {data, stride, 1, std::is_same_v<Real, double> ? ROCD_TYPE_F64 : ROCD_TYPE_F32};
  }
};

// A row length that is an odd number of cache lines, so that a column spreads over all cache sets.
template <class Real>
constexpr int64_t padded_stride(int64_t columns) {
  constexpr int64_t kLine = kCacheLine / sizeof(Real);
  return (ceil_div(columns, kLine) | 1) * kLine;
}

template <class Real>
Buffer<Real> take_buffer(Arena& arena, int64_t rows, int64_t columns) {
  const int64_t stride = padded_stride<Real>(columns);
  return {arena.take<Real>(rows * stride), stride};
}

// Fills the rest of each row's last vector with zeros. Into f32 it also reads FP8.
template <class Real>
void load_block(const Matrix& from, int64_t rows, int64_t columns, Buffer<Real> to);

template <class Real>
void store_block(Buffer<Real> from, int64_t rows, int64_t columns, const Matrix& to);

template <class Real>
void clear_block(Buffer<Real> block, int64_t rows, int64_t columns) {
  const int64_t bytes = round_up(columns, kLanesOf<Real>) * sizeof(Real);
  for (int64_t r = 0; r < rows; ++r) std::memset(block.row(r), 0, bytes);
}

inline void load_row(const Matrix& from, int64_t columns, float* to) {
  load_block<float>(from, 1, columns, {to, 0});
}

inline void store_row(float* from, int64_t columns, const Matrix& to) {
  store_block<float>({from, 0}, 1, columns, to);
}

// Works on whole vectors.
template <class Real>
void scale_row(Real* row, int64_t columns, Real factor) {
  for (int64_t c = 0; c < columns; c += kLanesOf<Real>) store(load(row + c) * factor, row + c);
}

// Works on whole vectors.
inline void add_row(const float* from, int64_t columns, float* to) {
  for (int64_t c = 0; c < columns; c += kLanes) store(load(to + c) + load(from + c), to + c);
}

}  // namespace rocd::impl::cpu
