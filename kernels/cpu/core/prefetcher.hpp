#pragma once

#include "cpu/core/matrix.hpp"

namespace rocd::impl::cpu {

// Fetches a block into the cache in equal steps, so that the fetches hide behind the arithmetic
// done between the steps.
class Prefetcher {
 public:
  Prefetcher(const Matrix& block, int64_t rows, int64_t columns, int64_t steps)
      : data_(block.data) {
    const bool by_column = block.column_stride != 1;
    const Matrix lines = by_column ? block.transposed() : block;
    if (lines.column_stride != 1) return;
    stride_ = lines.row_stride * type_bytes(block.type);
    length_ = (by_column ? rows : columns) * type_bytes(block.type);
    left_ = by_column ? columns : rows;
    per_step_ = ceil_div(left_ * ceil_div(length_, kCacheLine), steps);
  }

  void step() {
    for (int64_t count = per_step_; count > 0 && left_ > 0; --count) {
      prefetch(data_, offset_ + byte_);
      byte_ += kCacheLine;
      if (byte_ >= length_) {
        byte_ = 0;
        offset_ += stride_;
        --left_;
      }
    }
  }

 private:
  const void* data_;
  int64_t offset_ = 0, byte_ = 0, stride_ = 0, length_ = 0;  // In bytes.
  int64_t left_ = 0, per_step_ = 0;
};

}  // namespace rocd::impl::cpu
